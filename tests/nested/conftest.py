import pytest

from dqwatch.models import store
from tests.helpers import table_of, train
from tests.nested.records import baskets, events


def stored(model, folder):
    """By way of its file, so that every test also shows that the file keeps it all."""
    store.save(model, folder / "model.dqw")
    return store.load(folder / "model.dqw")


def unflagged(model, records):
    flagged = model.check(table_of(records)).findings
    return [record for row, record in enumerate(records) if row not in flagged]


@pytest.fixture(scope="package")
def basket_model(tmp_path_factory):
    return stored(train(table_of(baskets(1000, seed=0))), tmp_path_factory.mktemp("baskets"))


@pytest.fixture(scope="package")
def good_baskets(basket_model):
    return [one for one in unflagged(basket_model, baskets(600, seed=1)) if len(one["items"]) > 2]


@pytest.fixture(scope="package")
def event_model(tmp_path_factory):
    return stored(train(table_of(events(2000, seed=0))), tmp_path_factory.mktemp("events"))


@pytest.fixture(scope="package")
def good_events(event_model):
    return unflagged(event_model, events(4000, seed=1))
