"""`dqwatch serve`."""

import logging
from threading import Event

from dqwatch.monitor.runtime.http_server import Health, serving, status_routes
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.sidecar.service import Service

_TICK_SECONDS = 0.1  # set by hand, as short as the shortest --window-seconds


def serve(processor: Processor, host: str, port: int, token: str | None, body_limit: int, stop: Event) -> None:
    """Answer HTTP requests until `stop` is set. Raises `LastingError` once no record can be handled."""
    processor.model.warm_up()
    service = Service(processor, token, body_limit)
    health = Health(ready=True)
    with serving([*service.routes(), *status_routes(processor, health)], host, port, body_limit) as address:
        logging.getLogger("dqwatch").info("POST records to %s/v1/check; metrics at %s/metrics", address, address)
        while not stop.wait(_TICK_SECONDS):
            service.tick()
            health.beat()
        health.ready = False
