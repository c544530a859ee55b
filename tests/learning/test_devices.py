"""The path that a GPU takes. Most of it can be checked without one; nothing here needs a Kafka library."""

import numpy as np
import pytest
import torch

from dqwatch.models import placement, store, training
from dqwatch.models.data.calendar import date_part
from dqwatch.models.data.frame import Frame
from dqwatch.models.profiling.relations import FunctionalDependency
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import some_orders, table_of, times_swapped
from tests.learning.test_methods import ALL, MIXED, RECIPES, train

CUDA = torch.device("cuda")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SPOILERS = [in_cents, mistyped, times_swapped, lambda o: o | {"discount": None}, lambda o: o | {"quantity": 1e300}]
TABLE = table_of([SPOILERS[at // 9 % 5](o) if at % 9 == 0 else o for at, o in enumerate(some_orders(5000))])


def cells_of(model, table):
    return {(finding.row, finding.column, finding.applied) for finding in model.check(table, ALL).reported()}


def frame_on(model, device):
    frame = model.parts[0].framer.frame(model.parts[0].framer.arrays(TABLE))
    return Frame(*(torch.from_numpy(array).to(device) for array in (frame.values, frame.states)))


def test_encoding_with_tensors_gives_the_verdicts_of_numpy(model, model_path):
    with_tensors = store.load(model_path)
    with_tensors.parts[0].method.cascade.on_device = True
    assert cells_of(with_tensors, TABLE) == cells_of(model, TABLE)


def test_dates_and_lookups_on_two_keys_work_on_tensors():
    seconds = np.array([-1e11, -1, 0, 951_782_400, 4e10, np.nan])
    assert date_part(seconds, "year")[:5].tolist() == [-1199, 1969, 1970, 2000, 3237]
    for part in ("year", "month", "day"):
        np.testing.assert_array_equal(date_part(torch.from_numpy(seconds), part), date_part(seconds, part))
    lookup = FunctionalDependency(2, (0, 1), ((1.0, 1.0, 2.5), (7.0, 1e9, 7.0)), (10.0, 20.0, 30.0))
    values = np.array([[1, 1, 2.5, 2.5, 2.51, np.nan], [7, 1e9, 7, 1e9, 7, 7], [10, 20, 31, 1, 1, 1]])
    assert lookup.status(values).tolist() == lookup.status(torch.from_numpy(values)).tolist() == [1, 1, -1, 0, 0, 0]


def test_the_work_that_every_row_costs_never_waits_for_the_device(model_path):
    """PyTorch's meta device holds no values: it raises where a GPU would be waited for, or mixed with the CPU."""
    model = store.load(model_path, torch.device("meta"))
    assert model.parts[0].method.cascade.prefilter
    unclear, _, _ = model.parts[0].method.cascade.first_look(frame_on(model, "meta"))
    assert (unclear.device.type, *unclear.shape) == ("meta", 5000)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_auto_leaves_a_card_that_is_found_but_runs_no_kernel(model_path, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert placement.load_model(model_path, "auto").device.type == "cpu"
    assert "the GPU cannot run PyTorch" in caplog.text


@pytest.mark.parametrize(("fault", "logged"), [(None, ""), ("fails", "fails on a trial"), ("differs", "differ from")])
def test_auto_tries_a_batch_against_the_cpu(model_path, monkeypatch, caplog, fault, logged):
    """A second copy on the CPU stands for the card. The meta device fails at its first download."""
    load, card = store.load, torch.device("meta")
    on_card = load(model_path, card) if fault == "fails" else load(model_path)
    if fault == "differs":
        on_card.parts[0].method.cascade.dquag.measure.weight.data.neg_()
    monkeypatch.setattr(placement, "choose_device", lambda name: card)
    monkeypatch.setattr(store, "load", lambda path, device=None: on_card if device else load(path))
    assert (placement.load_model(model_path, "auto") is on_card, logged in caplog.text) == (fault is None, True)


def test_the_screen_clears_most_rows_and_hides_almost_nothing(model, model_path):
    unscreened = store.load(model_path)
    unscreened.parts[0].method.cascade.prefilter = None
    screened, whole = cells_of(model, TABLE), cells_of(unscreened, TABLE)
    assert len(screened ^ whole) <= 0.01 * len(whole)
    assert (
        model.parts[0]
        .method.cascade.first_look(model.parts[0].framer.frame(model.parts[0].framer.arrays(TABLE)))[0]
        .float()
        .mean()
        < 0.4
    )


@needs_cuda
@pytest.mark.parametrize("name", RECIPES)
def test_each_method_agrees_with_the_cpu(name, tmp_path):
    store.save(on_cpu := train(RECIPES[name]), tmp_path / "m")
    assert len(cells_of(on_cpu, table_of(MIXED)) ^ cells_of(store.load(tmp_path / "m", CUDA), table_of(MIXED))) <= 1


@needs_cuda
def test_a_model_trained_on_cuda_keeps_its_guarantee_on_both(tmp_path):
    clean, later = table_of(some_orders(5000, seed=0, first=0)), table_of(some_orders(20_000, seed=2))
    store.save(there := training.train(training.draft(clean), device=CUDA), tmp_path / "m")
    here = store.load(tmp_path / "m")
    assert len(cells_of(there, TABLE) ^ cells_of(here, TABLE)) <= 1e-4 * TABLE.num_rows * TABLE.num_columns
    assert all(len({row for row, _, _ in cells_of(model, later)}) <= 0.015 * len(later) for model in (there, here))


@needs_cuda
def test_cuda_is_not_waited_for_in_the_first_look(model_path):
    model = store.load(model_path, CUDA)
    frame = frame_on(model, CUDA)
    model.parts[0].method.cascade.first_look(frame)  # copies the tables
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert model.parts[0].method.cascade.first_look(frame)[0].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")
