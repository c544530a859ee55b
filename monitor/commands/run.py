"""`dqwatch run`."""

import logging
from collections.abc import Callable
from threading import Event

from dqwatch.monitor.kafka.session import Job
from dqwatch.monitor.kafka.watching import watch
from dqwatch.monitor.metrics import Metrics
from dqwatch.monitor.status_server import Health, serving_status


def _log_address(address: str) -> None:
    logging.getLogger("dqwatch").info("metrics at %s/metrics", address)


def run(job: Job, host: str, port: int, stop: Event, announce: Callable[[str], object] = _log_address) -> None:
    metrics, health = Metrics(), Health()
    with serving_status(metrics.registry, health, host, port) as address:
        watch(job, metrics, health, stop, lambda: announce(address))
