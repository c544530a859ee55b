import pytest

from dqwatch.models import training
from dqwatch.models.learning import cleaning, fitting
from dqwatch.models.recipe import Recipe
from tests.across import fleet
from tests.helpers import train


@pytest.fixture(scope="session")
def fleet_model():
    """Of a Sunday and a Monday."""
    return train(fleet.table(fleet.readings(-1, 1)), key_field="device", time_field="time")


@pytest.fixture
def train_rules(monkeypatch):
    """Trains a model of rules alone, which is quick, where only the checks across records matter."""
    for module in (training, fitting, cleaning):
        monkeypatch.setattr(module, "has_networks", lambda plan, part: False)
    return lambda table, *more, **recipe: training.train(training.draft(table, Recipe(**recipe), None, *more))
