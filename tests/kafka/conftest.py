import os

import pytest

from dqwatch.models import store
from dqwatch.monitor.kafka.client.embedded import embedded_broker
from tests.helpers import require
from tests.kafka.harness.broker import Broker, missing_tools
from tests.kafka.harness.client import Kafka, Monitor
from tests.kafka.harness.fleet import train_on_history


@pytest.fixture(scope="session")
def can_start_kafka():
    require(missing_tools())


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """Real Apache Kafka: the broker named in DQWATCH_TEST_BROKERS, or else one started here."""
    if brokers := os.environ.get("DQWATCH_TEST_BROKERS"):
        yield Kafka(brokers)
        return
    request.getfixturevalue("can_start_kafka")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield Kafka(broker.address)


@pytest.fixture(scope="session")
def fleet_model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "fleet.dqw"
    store.save(train_on_history(), path)
    return path


@pytest.fixture(scope="session")
def fleet_model(fleet_model_path):
    return store.load(fleet_model_path)


@pytest.fixture
def embedded():
    """The embedded broker, with the topic `orders`."""
    with embedded_broker("orders") as brokers:
        yield Kafka(brokers)


@pytest.fixture
def start_monitor(tmp_path, model_path):
    started = []

    def start(kafka, topic, *options, model=model_path, env=None):
        started.append(Monitor(tmp_path, model, kafka.brokers, topic, *options, env=env))
        return started[-1]

    yield start
    for monitor in started:
        monitor.end()
