"""Fetch schemas from a Confluent-compatible registry."""

import base64
import json
import logging
import re
import time
from collections.abc import Mapping

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from dqwatch.models.errors import InputError, LastingError, OutsideError
from dqwatch.monitor.formats.batch import Cause, Unreadable
from dqwatch.monitor.formats.codec import Codec
from dqwatch.monitor.formats.json_records import JSON

_NO_SUCH_SCHEMA = 40403
_NO_SUCH_REFERENCE = (40401, 40402)
_FAILURE_SECONDS = 30  # a schema that is missing may yet be registered or imported
_MOST_KEPT = 1000
_BUILT_IN = ("confluent/", "google/protobuf/", "google/type/")
_log = logging.getLogger("dqwatch")


class Registry:
    def __init__(self, url: str, properties: Mapping[str, str]) -> None:
        self._address, self._has_answered = re.sub(r"//[^/]*@", "//", url), False
        self._codecs: dict[int, Codec] = {}
        self._failures: dict[int, tuple[Cause, float]] = {}
        if not url.startswith(("http://", "https://")):
            raise InputError("--registry takes a URL that starts with http:// or https://")
        # The client insists on naming a cluster, which only Confluent Cloud looks at.
        bearer = {"bearer.auth.logical.cluster": "none"} if "bearer.auth.credentials.source" in properties else {}
        try:
            settings = {"url": url, "max.retries": 1, "retries.wait.ms": 200, **bearer, **properties}
            numbers = {name: int(value) for name, value in properties.items() if name.endswith(("retries", ".ms"))}
            self._client = SchemaRegistryClient(settings | numbers | {"timeout": float(properties.get("timeout", 5))})
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"bad registry property: {error}") from error

    def codec(self, schema_id: int) -> Codec:
        """Raises `Unreadable` only where the registry has answered, so that an outage quarantines nothing."""
        if codec := self._codecs.get(schema_id):
            return codec
        cause, until = self._failures.get(schema_id, (Cause.UNKNOWN_SCHEMA, 0.0))
        if time.monotonic() < until:
            raise Unreadable(cause)
        if len(self._codecs) + len(self._failures) > _MOST_KEPT:
            self._codecs, self._failures = {}, {}
        try:
            codec = self._codecs[schema_id] = _compile(schema_id, *self._fetch(schema_id))
        except Unreadable as error:
            self._failures[schema_id] = error.cause, time.monotonic() + _FAILURE_SECONDS
            raise
        return codec

    def _fetch(self, schema_id: int) -> tuple[Schema, dict[str, str]]:
        if schema_id >= 2**31:
            raise Unreadable(Cause.UNKNOWN_SCHEMA)
        try:
            schema = self._client.get_schema(schema_id, fmt="serialized")
            references: dict[str, str] = {}
            if schema.schema_type != "JSON":
                self._follow(schema, references)
        except SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA or error.error_code in _NO_SUCH_REFERENCE:
                raise Unreadable(Cause.UNKNOWN_SCHEMA) from error
            wrong_settings = error.http_status_code in (401, 403) and not self._has_answered
            raise (LastingError if wrong_settings else OutsideError)(
                f"the schema registry at {self._address} answers HTTP {error.http_status_code} for schema {schema_id}"
                + ": check its credentials" * wrong_settings
            ) from error
        except Exception as error:  # of HTTP, TLS or OAuth, each from its own library
            raise OutsideError(f"cannot reach the schema registry at {self._address}: {error}") from error
        self._has_answered = True
        return schema, references

    def _follow(self, schema: Schema, found: dict[str, str]) -> None:
        """Each reference comes after those that it needs."""
        for reference in schema.references or ():
            name = reference.name or ""
            if name not in found and not name.startswith(_BUILT_IN):
                where = reference.subject or "", reference.version or 0
                needed = self._client.get_version(*where, deleted=True, fmt="serialized").schema
                self._follow(needed, found)
                found[name] = needed.schema_str or ""


def _compile(schema_id: int, schema: Schema, references: dict[str, str]) -> Codec:
    text = schema.schema_str or ""
    try:
        if schema.schema_type == "JSON":
            return JSON
        if schema.schema_type == "PROTOBUF":
            from dqwatch.monitor.formats.protobuf import ProtobufCodec

            files = {name: base64.b64decode(file, validate=True) for name, file in references.items()}
            return ProtobufCodec(base64.b64decode(text, validate=True), files)
        from dqwatch.monitor.formats.avro import AvroCodec

        return AvroCodec(json.loads(text), [*map(json.loads, references.values())])
    except Exception as error:  # no schema may stop the monitor
        _log.warning("schema %d cannot be used, so its records are unreadable: %.200s", schema_id, error)
        raise Unreadable(Cause.UNUSABLE_SCHEMA) from error
