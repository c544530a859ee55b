import pytest

from tests.across import fleet
from tests.across.watching import train_rules


@pytest.fixture(scope="session")
def fleet_model():
    """Of a Sunday and a Monday."""
    return train_rules(fleet.table(fleet.readings(-1, 1)), key_field="device", time_field="time")
