"""Serve /metrics, /healthz and /readyz."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, generate_latest

from dqwatch.models.errors import InputError

_STUCK_SECONDS = 120


@dataclass
class Health:
    ready: bool = False
    beat_at: float = field(default_factory=time.monotonic)

    def beat(self) -> None:
        self.beat_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.beat_at < _STUCK_SECONDS


@contextmanager
def serving_status(registry: CollectorRegistry, health: Health, host: str, port: int) -> Iterator[str]:
    """Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            probes = {"/healthz": health.alive, "/readyz": health.alive and health.ready}
            if path == "/metrics":
                status, body = 200, generate_latest(registry)
            elif path in probes:
                status, body = (200, b"ok\n") if probes[path] else (503, b"not now\n")
            else:
                status, body = 404, b"try /metrics, /healthz or /readyz\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """Nor is a scraper that hangs up."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}; see --metrics-port") from error
    with server:
        Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        finally:
            server.shutdown()
