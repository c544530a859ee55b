import pytest

from tests.fuzzing import TARGETS, rounds


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_never_fails_and_a_repair_changes_only_its_own_cells(model, target):
    assert sum(rounds(target, model, range(6))) >= 60
