"""Keep a job running: after any failure that may pass, start again from the committed offsets."""

import logging
import time
import uuid
from collections.abc import Callable
from threading import Event

from confluent_kafka import KafkaError, KafkaException

from dqwatch.models.errors import InputError, OutsideError
from dqwatch.monitor.kafka.cluster import error_of
from dqwatch.monitor.kafka.session import Job, Session
from dqwatch.monitor.metrics import Metrics
from dqwatch.monitor.status_server import Health

_LONGEST_PAUSE = 10.0
# Trying again would meet the same refusal.
_LASTING = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
}
_log = logging.getLogger("dqwatch")


def watch(job: Job, metrics: Metrics, health: Health, stop: Event, on_start: Callable[[], object]) -> None:
    """Returns once `stop` is set. A failure at the very start is raised, as it is likely a wrong setting."""
    instance, started, pause = uuid.uuid4().hex, False, 0.0
    while not stop.wait(pause):
        health.beat()
        began = time.monotonic()
        try:
            session = Session(job, instance, metrics, health)
            if not started:
                on_start()
            started = True
            session.run(stop)
        except KafkaException as exception:
            error = error_of(exception)
            if error.code() in _LASTING or not started:
                raise OutsideError(f"Kafka refused: {error.str()}") from exception
            _log.warning("%s; starting again from the committed offsets", error.str())
        except (InputError, OutsideError) as failure:
            if not started:
                raise
            _log.warning("%s; trying again", failure)
        pause = 0.2 if time.monotonic() - began > 60 else min(2 * pause + 0.2, _LONGEST_PAUSE)
