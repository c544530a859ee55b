"""The demo's orders in each registry format, written by Confluent's own serialisers."""

import json
import tempfile
from datetime import datetime
from decimal import Decimal
from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

from tests.helpers import ROOT

FORMATS = ("avro", "protobuf", "json")
TIME = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro_order(**changes):
    fields = {
        "order_id": "string",
        "ordered_at": TIME,
        "shipped_at": ["null", TIME | {"logicalType": "timestamp-micros"}],
        "customer": ["null", avro_record("Customer", city="string", country="string")],
        "product": ["null", "string"],
        "quantity": "int",
        "unit_price": "float",
        "subtotal": {**MONEY, "type": "fixed", "name": "Money", "size": 5},
        "discount": "double",
        "delivery": {"type": "enum", "name": "Delivery", "symbols": ["standard", "express", "pickup"]},
        "shipping_fee": "double",
        "total": ["null", "string", MONEY],
    }
    return avro_record("shop.Order", **{name: kind for name, kind in (fields | changes).items() if kind})


def typed(order):
    times = {key: datetime.fromisoformat(order[key]) for key in ("ordered_at", "shipped_at")}
    money = {key: Decimal(f"{order[key]:.2f}") for key in ("subtotal", "total") if isinstance(order[key], int | float)}
    return order | times | money


def bare_avro(schema, record):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return stream.getvalue()


@cache
def order_message():
    with tempfile.TemporaryDirectory() as folder:
        out, paths = Path(folder) / "set", [f"-I{ROOT}", f"-I{files('grpc_tools') / '_proto'}"]
        assert protoc.main(["protoc", *paths, "--include_imports", f"-o{out}", "tests/order.proto"]) == 0
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
            pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Events.Order"))


def header_serialiser(kind, url):
    """Gives the arguments of `Producer.produce`, with the schema's id in a header."""
    headers = []
    write = serialiser(kind, url, headers=headers)
    return lambda order: {"value": write(order), "headers": [headers.pop()]}


def serialiser(kind, url, schema=None, prepare=typed, headers=None):
    client, context = SchemaRegistryClient({"url": url}), SerializationContext("orders", MessageField.VALUE, headers)
    settings = {"subject.name.strategy.type": "TOPIC"}
    settings |= {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
    if kind == "avro":
        write = AvroSerializer(client, json.dumps(schema or avro_order()), conf=settings)
        return lambda order: write(prepare(order), context)
    if kind == "protobuf":
        write = ProtobufSerializer(order_message(), client, settings)
        return lambda order: write(json_format.ParseDict(order, order_message()()), context)
    write = JSONSerializer(json.dumps({"title": "Order", "type": "object"}), client, conf=settings)
    return lambda order: write(order, context)
