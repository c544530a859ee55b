"""Each registry's own answers, and the schemas that Java lets into them."""

import json
from decimal import Decimal

import pytest

from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.formats.avro.codec import AvroCodec
from dqwatch.monitor.formats.batch import Unreadable
from dqwatch.monitor.formats.protobuf.codec import ProtobufCodec
from dqwatch.monitor.formats.protobuf.source import descriptor_of
from dqwatch.monitor.formats.selection import choose_codec
from tests.helpers import route
from tests.registry import PRODUCTS, Registry
from tests.serialisers import FORMATS, MONEY, avro_order, avro_record, bare_avro, serialiser, typed


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_read_and_repaired_with_each_registry(model, good_orders, product, kind):
    with Registry(product=product) as registry:
        write = serialiser(kind, registry.url)
        true, wrong = write(good_orders[0]), write(in_cents(good_orders[0]))
        registry.asked.clear()
        routed = route(model, [true, wrong], codec=choose_codec(registry.url, {}, None, "orders"))
    assert {at: outcome.value for at, outcome in routed.outcomes.items()} == {1: true}
    assert registry.asked[0][2] == {"subject": "orders-value"}
    assert any("format" in query for *_, query in registry.asked) == (kind == "protobuf")


def test_an_id_and_its_references_are_those_of_the_topics_context():
    def register(context, field):
        registry.register(f"{context}inner", {"schema": json.dumps(avro_record("Inner", **{field: "int"}))})
        outer = {"schema": json.dumps(avro_record("Outer", inner="Inner"))}
        return outer | {"references": [{"name": "Inner", "subject": "inner", "version": 1}]}

    with Registry() as registry:
        registry.register("other-value", register("", "usual"))
        registry.register(":.staging:orders-value", register(":.staging:", "staged"))
        for topic, properties, field in (
            ("orders", {}, "staged"),
            ("by-record-name", {}, "usual"),
            ("by-record-name", {"subject": ":.staging:orders-value"}, "staged"),
        ):
            assert choose_codec(registry.url, properties, None, topic).decode(b"\0\0\0\0\2\x0e") == {
                "inner": {field: 7}
            }
        with pytest.raises(Unreadable):  # never another context's schema of that id
            choose_codec(registry.url, {"subject": ":.test:orders-value"}, None, "orders").decode(b"\0\0\0\0\2\x0e")


def test_protobuf_source_may_import_confluents_types_and_bad_source_is_one_schemas_fault(caplog):
    source = """syntax = "proto3"; import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        // import "nothing.proto";
        import "google/type/date.proto";
        message Sale {
          confluent.type.Decimal price = 1 [(confluent.field_meta) = {params: [{key: "scale", value: "1"}]}];
          google.type.Date day = 2;
        }"""
    sale = ProtobufCodec(descriptor_of(source, {}), {}).decode(b"\0\n\5\n\1\x7b\x18\1\x12\7\x08\xe8\x0f\x10\2\x18\x1d")
    assert (sale["price"], sale["day"].isoformat()) == (Decimal("12.3"), "2024-02-29T00:00:00")
    with Registry(product="redpanda 25.1") as registry:
        registry.register("bad", {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3"; message {'})
        with pytest.raises(Unreadable) as refusal:
            choose_codec(registry.url, {}, None).decode(b"\0\0\0\0\1\0")
    assert (refusal.value.reason, "line 1" in caplog.text) == ("unusable_schema", True)


@pytest.mark.parametrize(
    ("field", "body", "value"),
    [
        ({"type": "string", "default": None}, b"\2a", "a"),
        ({"type": ["int", "null"], "default": "none"}, b"\0\2", 1),
        ({"type": {"type": "enum", "name": "e", "symbols": ["a"], "default": "b"}}, b"\0", "a"),
        ({"type": MONEY | {"precision": 1}}, b"\2\1", b"\1"),
        ({"type": MONEY | {"precision": 0, "scale": 0}}, b"\2\1", b"\1"),
        ({"type": MONEY | {"scale": "2"}}, b"\2\1", b"\1"),
        ({"type": MONEY | {"type": "fixed", "name": "f", "size": 1}}, b"\1", b"\1"),
        ({"type": MONEY | {"type": "fixed", "name": "f", "size": 1, "precision": 2}}, b"\1", Decimal("0.01")),
    ],
)
def test_avro_is_read_despite_a_wrong_default_or_decimal(field, body, value):
    assert AvroCodec(avro_record("r") | {"fields": [field | {"name": "cell"}]}).decode(body) == {"cell": value}


def test_a_field_that_was_renamed_with_an_alias_is_judged_and_repaired_under_its_old_name(model, good_orders):
    schema, names = avro_order(), {"total": "amount", "customer": "buyer"}
    for field in (field for field in schema["fields"] if field["name"] in names):
        field |= {"name": names[field["name"]], "aliases": ["other", field["name"]]}

    def write(order):
        return bare_avro(schema, {names.get(name, name): value for name, value in typed(order).items()})

    true = good_orders[0]
    padded = true | {"customer": true["customer"] | {"city": f" {true['customer']['city']}"}}
    routed = route(model, [*map(write, (true, in_cents(true), padded))], codec=AvroCodec(schema))
    assert {at: outcome.value for at, outcome in routed.outcomes.items()} == {1: write(true), 2: write(true)}
    assert (routed.verdicts.findings[1][0].column, routed.verdicts.batch.changes) == ("total", {})
