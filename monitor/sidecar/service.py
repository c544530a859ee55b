"""The sidecar's routes."""

import asyncio
import hmac
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from dqwatch.models.errors import InputError
from dqwatch.monitor.incidents.events import Event
from dqwatch.monitor.relay import Arrivals
from dqwatch.monitor.sidecar.bodies import results, split_json, split_lines
from dqwatch.monitor.watch import Step, Watch
from dqwatch.monitor.windows import Source

MOST_RECORDS = 100_000  # in a request
_MOST_WAITING = 32
_KEPT_EVENTS = 200
_BODY_SECONDS = 30
_SPLITTERS: dict[str, Callable[[bytes], list[bytes]]] = {
    "application/json": split_json,
    "application/x-ndjson": split_lines,
    "application/jsonl": split_lines,
}


def _refusal(kind: Callable[..., web.HTTPException], cause: str, **more: Any) -> web.HTTPException:
    return kind(text=msgspec.json.encode({"error": cause}).decode(), content_type="application/json", **more)


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers={"X-Content-Type-Options": "nosniff"})


class Service:
    """All scoring happens on one thread, in the order that requests arrive."""

    def __init__(self, watch: Watch, token: str | None, body_limit: int) -> None:
        self._watch, self._token, self._body_limit = watch, token, body_limit
        self._tracker, self._thread = watch.new_tracker(), ThreadPoolExecutor(1)
        self._events: deque[Event] = deque(maxlen=_KEPT_EVENTS)
        self._seen = self._waiting = 0
        watch.metrics.follow(self._tracker)

    def routes(self) -> list[web.RouteDef]:
        description = (files(__package__) / "openapi.json").read_bytes()

        async def describe(_: web.Request) -> web.Response:
            return _json(description)

        return [
            web.post("/v1/check", self._check),
            web.get("/v1/events", self._recent),
            web.get("/openapi.json", describe),
        ]

    def tick(self) -> None:
        """Closes windows and resolves incidents while no request comes."""
        self._thread.submit(self._step, []).result()

    def _authorise(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        sent = given.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        if self._token and not hmac.compare_digest(sent, self._token.encode()):
            challenge = {"WWW-Authenticate": "Bearer"}
            raise _refusal(web.HTTPUnauthorized, "the bearer token is missing or wrong", headers=challenge)

    async def _recent(self, request: web.Request) -> web.Response:
        self._authorise(request)
        return _json(msgspec.json.encode([*self._events]))

    async def _check(self, request: web.Request) -> web.Response:
        self._authorise(request)
        if (split := _SPLITTERS.get(request.content_type)) is None:
            raise _refusal(web.HTTPUnsupportedMediaType, f"Content-Type must be one of {', '.join(_SPLITTERS)}")
        if self._waiting >= _MOST_WAITING:
            cause = f"{_MOST_WAITING} requests are waiting already"
            raise _refusal(web.HTTPTooManyRequests, cause, headers={"Retry-After": "1"})
        self._waiting += 1
        try:
            body = await self._body(request)
            return _json(await asyncio.wrap_future(self._thread.submit(self._answer, split, body)))
        except InputError as error:
            raise _refusal(web.HTTPBadRequest, str(error)) from error
        finally:
            self._waiting -= 1

    async def _body(self, request: web.Request) -> bytes:
        too_large = self._too_large(f"the body is over {self._body_limit:,} bytes")
        if (request.content_length or 0) > self._body_limit:
            raise too_large
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except TimeoutError:
            raise _refusal(web.HTTPRequestTimeout, f"the body took over {_BODY_SECONDS} s to arrive") from None
        if len(body) > self._body_limit:
            raise too_large
        return body

    def _too_large(self, cause: str) -> web.HTTPException:
        return _refusal(web.HTTPRequestEntityTooLarge, cause, max_size=self._body_limit, actual_size=0)

    def _answer(self, split: Callable[[bytes], list[bytes]], body: bytes) -> bytes:
        records = split(body)
        if len(records) > MOST_RECORDS:
            raise self._too_large(f"a request may hold {MOST_RECORDS:,} records, and this has {len(records):,}")
        step, events = self._step(records)
        answer = {
            "model": self._watch.model.id,
            "results": results(records, step.relayed) if step.relayed else [],
            "events": events,
            "incidents": [incident.id for incident in self._tracker.open],
        }
        return msgspec.json.encode(answer)

    def _step(self, records: Sequence[bytes]) -> tuple[Step, list[Event]]:
        now, first = time.time(), self._seen
        self._seen += len(records)
        step = self._watch.step(Arrivals(records, lambda at: Source(0, first + at)), now)
        self._tracker.use(self._watch.model)
        events = [event for window in step.windows for event in self._tracker.observe(window)] + self._tracker.tick(now)
        self._events += events
        self._watch.count(step, events, now)
        return step, events
