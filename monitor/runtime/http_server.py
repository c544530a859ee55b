"""Serve HTTP from a thread of its own: /metrics, /healthz and /readyz, and whatever routes are added."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Thread

from aiohttp import web
from prometheus_client import generate_latest

from dqwatch.models.errors import InputError
from dqwatch.monitor.runtime.metrics import Metrics

_STUCK_SECONDS = 120
# aiohttp logs the bytes of a malformed request, which may hold a record or a token.
_SILENT = logging.Logger("dqwatch.http", logging.CRITICAL)


@dataclass
class Health:
    ready: bool = False
    beat_at: float = field(default_factory=time.monotonic)

    def beat(self) -> None:
        self.beat_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.beat_at < _STUCK_SECONDS


def status_routes(metrics: Metrics, health: Health) -> list[web.RouteDef]:
    metrics.ready.set_function(lambda: health.alive and health.ready)

    async def scrape(_: web.Request) -> web.Response:
        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": kind})

    async def probe(request: web.Request) -> web.Response:
        fine = health.alive and (health.ready or request.path == "/healthz")
        return web.Response(text="ok\n") if fine else web.Response(status=503, text="not now\n")

    return [web.get("/metrics", scrape), web.get("/healthz", probe), web.get("/readyz", probe)]


@contextmanager
def serving(routes: Iterable[web.RouteDef], host: str, port: int, body_limit: int = 1024) -> Iterator[str]:
    """Yields the server's address. Requests under way are finished before it stops."""
    app, loop = web.Application(client_max_size=body_limit + 1), asyncio.new_event_loop()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=20)
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start() -> None:
        await runner.setup()
        await web.TCPSite(runner, host, port).start()

    try:
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; choose another port") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
