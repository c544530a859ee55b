import os

import pytest
import torch
from hypothesis import settings

from dqwatch.models import store, training
from dqwatch.models.roles import profile_columns
from dqwatch.monitor.kafka.embedded import embedded_broker
from tests.helpers import some_orders, table_of
from tests.kafka.broker import Broker, missing_tools
from tests.kafka.client import Kafka, Monitor

torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    """A model of the demo's orders."""
    table = table_of(some_orders(5000, seed=0, first=0))
    path = tmp_path_factory.mktemp("model") / "orders.dqw"
    path.write_bytes(store.serialise(training.train(table, profile_columns(table, {}))))
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return store.load(model_path)


@pytest.fixture(scope="session")
def good_orders(model):
    """Orders that the model does not flag, so that a test's findings are all of its own making."""
    records = some_orders(12_000)
    flagged = {finding.row for finding in model.check(table_of(records)).findings}
    return [record for row, record in enumerate(records) if row not in flagged]


@pytest.fixture(scope="session")
def can_start_kafka():
    if reason := missing_tools():
        (pytest.fail if os.environ.get("DQWATCH_TEST_REQUIRE_KAFKA") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """Real Apache Kafka: the broker named in DQWATCH_TEST_BROKERS, or else one started here."""
    if brokers := os.environ.get("DQWATCH_TEST_BROKERS"):
        yield Kafka(brokers)
        return
    request.getfixturevalue("can_start_kafka")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield Kafka(broker.address)


@pytest.fixture
def embedded():
    """The embedded broker, with the topic `orders`."""
    with embedded_broker("orders") as brokers:
        yield Kafka(brokers)


@pytest.fixture
def start_monitor(tmp_path, model_path):
    started = []

    def start(kafka, topic, *options):
        started.append(Monitor(tmp_path, model_path, kafka.brokers, topic, *options))
        return started[-1]

    yield start
    for monitor in started:
        monitor.kill()
