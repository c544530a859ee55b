"""A stand-in for a Confluent-compatible schema registry, and for an OAuth token endpoint."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

CLIENT = "Basic " + base64.b64encode(b"dq:client-secret").decode()


def unsigned_token():
    claims = {"sub": "dq", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join([*parts, b""]).decode()


class Registry:
    def __init__(self, tls=None):
        self.schemas, self.subjects, self.token = [], {}, unsigned_token()
        self.authorization, self.status = None, 200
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
        schema = {key: schema[key] for key in ("schema", "schemaType", "references") if schema.get(key)}
        if schema not in self.schemas:
            self.schemas.append(schema)
        entry, versions = schema | {"id": self.schemas.index(schema) + 1}, self.subjects.setdefault(subject, [])
        if entry not in versions:
            versions.append(entry)
        return entry | {"subject": subject, "version": versions.index(entry) + 1}

    def answer(self, method, target, authorization, body):
        path, query = urlsplit(target).path, parse_qs(urlsplit(target).query)
        if path == "/token":
            granted = {"access_token": self.token, "token_type": "Bearer", "expires_in": 3600}
            return (200, granted) if authorization == CLIENT else (401, {"error": "invalid_client"})
        if self.status != 200 or self.authorization not in (None, authorization):
            status = 401 if self.status == 200 else self.status
            return status, {"error_code": status, "message": "not now"}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if not 0 < int(found[1]) <= len(self.schemas):
                return 404, {"error_code": 40403, "message": "Schema not found"}
            return 200, self.formatted(self.schemas[int(found[1]) - 1], query)
        if found := re.fullmatch(r"/subjects/([^/]+)(?:/versions)?(?:/(\d+))?", path):
            subject = unquote(found[1])
            schema = json.loads(body) if method == "POST" else self.subjects[subject][int(found[2]) - 1]
            return 200, self.register(subject, schema) if method == "POST" else self.formatted(schema, query)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def formatted(self, schema, query):
        """A real registry gives Protobuf as source text, unless asked for the descriptor."""
        as_text = schema.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]
        return schema | {"schema": 'syntax = "proto3";'} if as_text else schema
