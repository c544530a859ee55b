from dataclasses import replace

import msgspec
import pytest
import torch
from hypothesis import settings

from dqwatch.models import store, training
from tests.helpers import some_orders, table_of
from tests.processes import Process

torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The Kafka tests mostly wait, so they have one worker and all the others share the second."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("kafka" if item.path.parent.name == "kafka" else "others"))


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    """A model of the demo's orders that lets one come twice, as many tests send the same order again and again."""
    table = table_of(some_orders(5000, seed=0, first=0))
    path = tmp_path_factory.mktemp("model") / "orders.dqw"
    model = training.train(training.draft(table))
    store.save(replace(model, stream=msgspec.structs.replace(model.stream, identity=None)), path)
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return store.load(model_path)


@pytest.fixture(scope="session")
def good_orders(model):
    """Orders that the model does not flag, so that a test's findings are all of its own making."""
    records = some_orders(12_000)
    flagged = {finding.row for finding in model.check(table_of(records)).reported()}
    return [record for row, record in enumerate(records) if row not in flagged]


@pytest.fixture
def start_process(tmp_path):
    started = []

    def start(*words, env=None):
        started.append(Process(tmp_path, words, env))
        return started[-1]

    yield start
    for process in started:
        process.end()
