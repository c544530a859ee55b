"""A stand-in for the Confluent-compatible schema registries, and for an OAuth token endpoint."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import UUID

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.helpers import ROOT

CLIENT = "Basic " + base64.b64encode(b"dq:client-secret").decode()
SOURCE, DESCRIPTOR = "source", "descriptor"
# What each answers to `format=serialized`: the schema as source text, as a descriptor, or an HTTP status.
# By its type; then for a Protobuf schema that has references, and for one that is asked for by subject and version.
PRODUCTS = {
    "confluent": {"AVRO": SOURCE, "JSON": SOURCE, "PROTOBUF": DESCRIPTOR},
    "confluent 7": {"AVRO": SOURCE, "JSON": 500, "PROTOBUF": DESCRIPTOR, "by version": SOURCE},
    "apicurio 3.1": {"AVRO": 400, "JSON": SOURCE, "PROTOBUF": SOURCE},
    "karapace": {"AVRO": SOURCE, "JSON": SOURCE, "PROTOBUF": DESCRIPTOR, "with references": 500, "by version": SOURCE},
    "redpanda 25.1": {"AVRO": SOURCE, "JSON": SOURCE, "PROTOBUF": SOURCE},
}
NO_SUCH_SCHEMA = 404, {"error_code": 40403, "message": "Schema not found"}


def unsigned_token():
    claims = {"sub": "dq", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join([*parts, b""]).decode()


def context_of(subject):
    return found[0] if (found := re.match(r":\.[^:]+:", subject)) else ""


class Registry:
    def __init__(self, tls=None, product="confluent"):
        self.schemas, self.subjects, self.token = {}, {}, unsigned_token()
        self.authorization, self.status, self.product, self.asked = None, 200, product, []
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = registry.answer(self.command, self.path, self.headers.get("Authorization"), body)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(text := json.dumps(answer).encode())))
                self.end_headers()
                self.wfile.write(text)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def register(self, subject, schema):
        """Each context numbers its own schemas."""
        schema = {key: schema[key] for key in ("schema", "schemaType", "references") if schema.get(key)}
        schemas = self.schemas.setdefault(context_of(subject), [])
        if schema not in schemas:
            schemas.append(schema)
        number, versions = schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        entry = schema | {"id": number, "guid": str(UUID(int=number))}
        if entry not in versions:
            versions.append(entry)
        return entry | {"subject": subject, "version": versions.index(entry) + 1}

    def answer(self, method, target, authorization, body):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        self.asked.append((method, path, query))
        if path == "/token":
            granted = {"access_token": self.token, "token_type": "Bearer", "expires_in": 3600}
            return (200, granted) if authorization == CLIENT else (401, {"error": "invalid_client"})
        if self.status != 200 or self.authorization not in (None, authorization):
            status = 401 if self.status == 200 else self.status
            return status, {"error_code": status, "message": "not now"}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            return self.by_id(int(found[1]), query)
        if (found := re.fullmatch(r"/schemas/guids/(.+)", path)) and self.product == "confluent":
            return self.by_id(UUID(found[1]).int, query)
        if found := re.fullmatch(r"/subjects/([^/]+)(?:/versions)?(?:/(\d+))?", path):
            subject = unquote(found[1])
            if method == "POST":
                return 200, self.register(subject, json.loads(body))
            if subject not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            return self.formatted(self.subjects[subject][int(found[2]) - 1], query, "by version")
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def by_id(self, number, query):
        """Confluent looks for an unqualified subject in every context, and names the one that it found."""
        schemas, wanted = self.schemas.get("", []), query.get("subject")
        schema = schemas[number - 1] if 0 < number <= len(schemas) else None
        if wanted and self.product.startswith("confluent"):
            subjects = [name for name in self.subjects if wanted in (name, name.removeprefix(context_of(name)))]
            found = (one | {"subject": name} for name in subjects for one in self.subjects[name] if one["id"] == number)
            schema = next(found, None)
        return self.formatted(schema, query, "with references" * ("references" in schema)) if schema else NO_SUCH_SCHEMA

    def formatted(self, schema, query, case):
        kind, answers = schema.get("schemaType", "AVRO"), PRODUCTS[self.product]
        form = answers.get(case, answers[kind]) if kind == "PROTOBUF" else answers[kind]
        form = form if query.get("format") == "serialized" else SOURCE
        if isinstance(form, int):
            return form, {"error_code": form, "message": "cannot give that format"}
        if kind == "PROTOBUF" and form == SOURCE:
            schema = schema | {"schema": source_of(schema["schema"])}
        return 200, schema


def source_of(registered):
    """Python's serialiser registers descriptors, which a registry keeps as text. Here they are the tests' files."""
    if "syntax" in registered:
        return registered
    source = ROOT / FileDescriptorProto.FromString(base64.b64decode(registered)).name
    return source.read_text() if source.is_file() else 'syntax = "proto3";'
