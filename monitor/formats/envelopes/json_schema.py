"""JSON records whose schema is in a registry. They are not validated against it."""

from typing import Any

from dqwatch.monitor.formats.envelopes.connect_types import described, of_json_schema
from dqwatch.monitor.formats.json.codec import JsonCodec


class JsonSchemaCodec(JsonCodec):
    """JSON whose schema serves only to tell which fields have Kafka Connect's logical types."""

    def __init__(self, schema: object) -> None:
        self._type = of_json_schema(schema)

    def decode(self, body: bytes) -> dict[str, Any]:
        """The values stay as JSON has them. Any logical types go with the message, for `unwrap` to apply."""
        return described(super().decode(body), self._type)
