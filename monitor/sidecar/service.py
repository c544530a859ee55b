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

from dqwatch.models.errors import InputError, LastingError
from dqwatch.monitor.core.origins import Origins
from dqwatch.monitor.core.router import Arrivals
from dqwatch.monitor.incidents.events import AlertEvent
from dqwatch.monitor.runtime.processor import Processor, Step
from dqwatch.monitor.sidecar.bodies import FindingsBudget, RecordResult, results, split_json, split_lines

# Set by hand, to bound the memory and the time that clients can take up. docs/sidecar.md states them.
MOST_RECORDS = 100_000  # in a request
_MOST_WAITING = 32  # requests
_KEPT_EVENTS = 200
_BODY_SECONDS = 30  # for a whole body to arrive
_STALL_SECONDS = 5  # for its next bytes
_RECORDS_AT_ONCE = 16_384  # as in the largest batch from Kafka
_SPLITTERS: dict[str, Callable[[bytes], list[bytes]]] = {
    "application/json": split_json,
    "application/x-ndjson": split_lines,
    "application/jsonl": split_lines,
}


def _refusal(kind: Callable[..., web.HTTPException], reason: str, **more: Any) -> web.HTTPException:
    return kind(text=msgspec.json.encode({"error": reason}).decode(), content_type="application/json", **more)


def _busy(reason: str) -> web.HTTPException:
    return _refusal(web.HTTPTooManyRequests, reason, headers={"Retry-After": "1"})


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers={"X-Content-Type-Options": "nosniff"})


class Service:
    """Judges the records of HTTP requests as one stream, with its own windows and incidents.

    All scoring happens on one thread, in the order that requests arrive. With no `token`, no login is asked for.
    """

    def __init__(self, processor: Processor, token: str | None, body_limit: int) -> None:
        self._processor = processor
        self._token = token
        self._body_limit = body_limit
        self._tracker = processor.new_tracker(on_kafka=False)
        self._thread = ThreadPoolExecutor(1)
        self._events: deque[AlertEvent] = deque(maxlen=_KEPT_EVENTS)
        self._seen = 0  # records since the start
        self._waiting = 0  # requests
        self._arriving = 0  # bytes of the uploads under way
        self.failure: LastingError | None = None
        processor.metrics.follow(self._tracker, sidecar=True)

    def routes(self) -> list[web.RouteDef]:
        """The routes of /v1, and their OpenAPI description, which needs no token."""
        description = (files(__package__) / "openapi.json").read_bytes()

        async def describe(_: web.Request) -> web.Response:
            return _json(description)

        return [
            web.post("/v1/check", self._check),
            web.get("/v1/events", self._recent),
            web.get("/openapi.json", describe),
        ]

    def tick(self) -> None:
        """Close windows and resolve incidents while no request comes. Raises any `LastingError` that a request met."""
        if self.failure:
            raise self.failure
        self._thread.submit(self._step, [], FindingsBudget()).result()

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
        body = await self._body(request)
        if self._waiting >= _MOST_WAITING:
            raise _busy(f"{_MOST_WAITING} requests are waiting already")
        self._waiting += 1
        try:
            return _json(await asyncio.wrap_future(self._thread.submit(self._answer, split, body)))
        except InputError as error:
            raise _refusal(web.HTTPBadRequest, str(error)) from error
        except LastingError as error:
            self.failure = error
            raise _refusal(web.HTTPInternalServerError, str(error)) from error
        finally:
            self._waiting -= 1

    async def _body(self, request: web.Request) -> bytes:
        """Read the body. An upload counts by the bytes that it has sent, so that stalled ones keep nobody else out."""
        too_large = self._too_large(f"the body is over {self._body_limit:,} bytes")
        body = bytearray()
        if (request.content_length or 0) > self._body_limit:
            raise too_large
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while chunk := await asyncio.wait_for(request.content.readany(), _STALL_SECONDS):
                    body += chunk
                    self._arriving += len(chunk)
                    if len(body) > self._body_limit:
                        raise too_large
                    if self._arriving > _MOST_WAITING * self._body_limit:
                        raise _busy("too many large bodies are arriving already")
        except TimeoutError:
            reason = f"the body paused for {_STALL_SECONDS} s, or took over {_BODY_SECONDS} s to arrive"
            raise _refusal(web.HTTPRequestTimeout, reason) from None
        except web.RequestPayloadError:
            raise _refusal(web.HTTPBadRequest, "the body does not fit its Content-Encoding or length") from None
        finally:
            self._arriving -= len(body)
        return bytes(body)

    def _too_large(self, reason: str) -> web.HTTPException:
        return _refusal(web.HTTPRequestEntityTooLarge, reason, max_size=self._body_limit, actual_size=0)

    def _answer(self, split: Callable[[bytes], list[bytes]], body: bytes) -> bytes:
        records = split(body)
        if len(records) > MOST_RECORDS:
            raise self._too_large(f"a request may hold {MOST_RECORDS:,} records, and this has {len(records):,}")
        answers: list[RecordResult] = []
        events: list[AlertEvent] = []
        budget = FindingsBudget()
        for start in range(0, max(len(records), 1), _RECORDS_AT_ONCE):
            some = records[start : start + _RECORDS_AT_ONCE]
            step, new = self._step(some, budget)
            answers += results(some, step.routed) if step.routed else []
            events += new
        incidents = [incident.id for incident in self._tracker.open]
        answer = {"model": self._processor.model.id, "results": answers, "events": events, "incidents": incidents}
        return msgspec.json.encode(answer)

    def _step(self, records: Sequence[bytes], budget: FindingsBudget) -> tuple[Step, list[AlertEvent]]:
        now = time.time()
        first = self._seen
        self._seen += len(records)
        arrivals = Arrivals(records, Origins.counted(first, len(records), now), budget.take, caught_up=[0])
        step = self._processor.step(arrivals, now)
        self._tracker.use(self._processor.model)
        events = self._tracker.feed(step.windows, now).events
        self._events += events
        self._processor.count(step, events, now)
        return step, events
