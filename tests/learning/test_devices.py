"""The path that a GPU takes. Most of it can be checked without one; nothing here needs a Kafka library."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch.overrides import TorchFunctionMode

from benchmarks.records import deliveries
from dqwatch.models import placement, store, training
from dqwatch.models.data.calendar import date_part
from dqwatch.models.detection import gpu_scoring
from dqwatch.models.detection.gpu_scoring import GpuScorer
from dqwatch.models.nn import devices
from dqwatch.models.nn.tiling import CpuTiles
from dqwatch.models.profiling.relations import FunctionalDependency
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import dqwatch, some_orders, table_of, times_swapped
from tests.learning.test_methods import ALL, MIXED, RECIPES, TRAINING, train
from tests.nested.records import baskets, events

CUDA = torch.device("cuda")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SPOILERS = [in_cents, mistyped, times_swapped, lambda o: o | {"discount": None}, lambda o: o | {"quantity": 1e300}]
TABLE = table_of([SPOILERS[at // 9 % 5](o) if at % 9 == 0 else o for at, o in enumerate(some_orders(5000))])
MEGABYTE = 2**20


def cells_of(model, table):
    return {(finding.row, finding.column, finding.applied) for finding in model.check(table, ALL).reported()}


def frame_of(model, table):
    return model.parts[0].framer.frame(model.parts[0].framer.arrays(table))


def with_gpu_code(path, device="cpu", prefilter=True):
    """The model, scoring as it does on a GPU, but with its tensors on this device."""
    model = store.load(path)
    own = model.parts[0].method.cascade
    networks = own.dquag, own.cdc, torch.device(device), own.prefilter if prefilter else None
    own.gpu = GpuScorer(own.encoder, own.constants, *networks)
    return model


class Transfers(TorchFunctionMode):
    """Counts the calls that would copy to a GPU or from it, or wait for it to learn a value or a size."""

    DOWN = ("cpu", "item", "tolist", "nonzero", "unique", "masked_select", "__bool__", "__int__", "__float__")

    def __init__(self):
        super().__init__()
        self.up = self.down = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = function.__name__
        self.down += name in self.DOWN
        self.up += name == "to" and any(isinstance(one, torch.device) for one in args)
        self.up += name in ("tensor", "as_tensor") and "device" in kwargs
        return function(*args, **kwargs)


@pytest.fixture
def small_blocks(monkeypatch):
    """Of 512 rows with 64 slots, so that `TABLE` needs several uploads, and has more rows in doubt than slots."""
    monkeypatch.setattr(gpu_scoring, "_LARGEST_BLOCK", 512)


def test_the_code_for_a_gpu_gives_the_verdicts_of_numpy(model, model_path, small_blocks):
    assert cells_of(with_gpu_code(model_path), TABLE) == cells_of(model, TABLE)


def test_a_batch_with_no_flagged_record_makes_one_transfer_each_way(model_path, good_orders, small_blocks):
    model = with_gpu_code(model_path)
    model.check(TABLE[:100])  # copies the tables
    with Transfers() as clean:
        assert not model.check(table_of(good_orders[:300])).findings
    with Transfers() as wrong:
        assert model.parts[0].method.cascade.row_scores(frame_of(model, TABLE[:100])).max() > 0
    assert (clean.up, clean.down) == (1, 1)
    assert (wrong.up, wrong.down) == (2, 2)


def test_a_wide_table_gets_smaller_blocks(model):
    own = model.parts[0].method.cascade
    cells = []
    for columns in (20, 200, 2000):
        encoder = copy(own.encoder)
        encoder.columns = own.encoder.columns[:1] * columns
        scorer = GpuScorer(encoder, own.constants, own.dquag, own.cdc, torch.device("meta"), own.prefilter)
        cells.append(columns * scorer.rows_at_once)
    assert cells[0] == 20 * 65_536
    assert max(cells) < 4_000_000


def test_a_short_tile_is_used_only_where_it_gives_the_same_bits():
    def network(tokens, features):
        tiles.append(tokens.shape[1])
        return (features.sum(0) + (tokens.shape[1] <= 32),)

    tiles = []
    run = CpuTiles(network, 256, [9, 9], 1)
    (found,) = run(np.zeros((2, 3), int), np.ones((2, 1, 3), np.float32))
    assert (found.tolist(), tiles[-1]) == ([[2, 2, 2]], 64)
    (found,) = run(np.zeros((2, 259), int), np.ones((2, 1, 259), np.float32))
    assert (found.tolist(), tiles[-2:]) == ([[2] * 259], [256, 64])


def test_after_a_warm_up_no_batch_waits_for_a_trial():
    def network(tokens, features):
        tiles.append(tokens.shape[1])
        return (features.sum(0),)

    tiles = []
    run = CpuTiles(network, 256, [9, 9], 1)
    run.warm_up()
    tiles.clear()
    for rows in (1, 20, 64, 100):
        run(np.zeros((2, rows), int), np.ones((2, 1, rows), np.float32))
    assert tiles == [16, 32, 64, 256]


def test_dates_and_lookups_on_two_keys_work_on_tensors():
    seconds = np.array([-1e11, -1, 0, 951_782_400, 4e10, np.nan])
    assert date_part(seconds, "year")[:5].tolist() == [-1199, 1969, 1970, 2000, 3237]
    for part in ("year", "month", "day"):
        np.testing.assert_array_equal(date_part(torch.from_numpy(seconds), part), date_part(seconds, part))
    lookup = FunctionalDependency(2, (0, 1), ((1.0, 1.0, 2.5), (7.0, 1e9, 7.0)), (10.0, 20.0, 30.0))
    values = np.array([[1, 1, 2.5, 2.5, 2.51, np.nan], [7, 1e9, 7, 1e9, 7, 7], [10, 20, 31, 1, 1, 1]])
    assert lookup.status(values).tolist() == lookup.status(torch.from_numpy(values)).tolist() == [1, 1, -1, 0, 0, 0]


def test_no_stage_waits_for_the_device(model_path):
    """PyTorch's meta device holds no values: it raises where a GPU would be waited for, or mixed with the CPU."""
    model = with_gpu_code(model_path, "meta")
    frame = frame_of(model, TABLE)
    block = (torch.from_numpy(array).to("meta") for array in (frame.values, frame.states))
    report, chances = gpu_scoring.score_block(model.parts[0].method.cascade.gpu._stages, 64, False, *block)
    assert (report.device.type, report.shape[1], chances.shape[1]) == ("meta", 64, 64)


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


def test_auto_trains_on_the_cpu_where_the_card_fails_and_cuda_does_not(monkeypatch, caplog):
    """The meta device stands for the card, and fails at its first download."""

    def fit(device):
        return training.train(draft, device)

    draft = training.draft(TRAINING, RECIPES["cdc"])
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("meta"))
    with pytest.raises(RuntimeError):
        devices.train_on("cuda", fit)
    assert devices.train_on("auto", fit).id == train(RECIPES["cdc"]).id
    assert "training again on the CPU" in caplog.text


def test_the_screen_clears_most_rows_and_hides_almost_nothing(model, model_path, small_blocks):
    screened, whole = cells_of(model, TABLE), cells_of(with_gpu_code(model_path, prefilter=False), TABLE)
    assert len(screened ^ whole) <= 0.01 * len(whole)
    assert model.parts[0].method.cascade.stages.first_look(frame_of(model, TABLE))[0].mean() < 0.4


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
@pytest.mark.parametrize("name", ["cdc", "gat-gin"])
def test_the_published_methods_train_on_cuda(name):
    model = training.train(training.draft(TRAINING, RECIPES[name]), CUDA)
    rows = {row for row, _, _ in cells_of(model, table_of(MIXED))}
    assert set(range(0, 600, 10)) <= rows
    assert len(rows) - 60 < 0.2 * 540


@needs_cuda
def test_a_score_on_cuda_does_not_depend_on_the_batch(model_path):
    model = store.load(model_path, CUDA)
    cascade = model.parts[0].method.cascade
    frame = frame_of(model, TABLE)
    together = cascade.row_scores(frame)
    assert np.array_equal(np.concatenate([*map(cascade.row_scores, frame.batches(77))]), together)
    assert np.array_equal(cascade.row_scores(frame.take(np.arange(100_000) % 5000)), np.tile(together, 20))
    wrong = np.arange(0, 5000, 9).repeat(40)  # more than there are slots for
    assert np.array_equal(cascade.row_scores(frame.take(wrong)), together[wrong])


@needs_cuda
def test_cuda_knows_the_first_day_of_each_calendar_cycle():
    """It divides by multiplying, and an index that is one too high would end the whole process's use of the GPU."""
    seconds = 86400.0 * 146_097 * np.arange(-700, 700)
    assert date_part(torch.tensor(seconds, device=CUDA), "year").tolist() == date_part(seconds, "year").tolist()


@needs_cuda
@pytest.mark.parametrize(("make", "field"), [(baskets, "total"), (events, "net")])
def test_nested_and_typed_records_train_and_score_on_cuda(make, field, tmp_path):
    store.save(training.train(training.draft(table_of(make(2000, seed=0))), CUDA), tmp_path / "m")
    records = make(3000, seed=1)
    spoilt = {row for row in range(0, 3000, 20) if field in records[row]}
    table = table_of([one | {field: 100 * one[field]} if row in spoilt else one for row, one in enumerate(records)])
    there, here = (cells_of(store.load(tmp_path / "m", torch.device(name)), table) for name in ("cuda", "cpu"))
    assert spoilt <= {row for row, _, _ in there}
    assert len(there ^ here) <= 2


@needs_cuda
def test_models_in_several_threads_agree_and_add_little_memory(model_path):
    def watch(_):
        model = store.load(model_path, CUDA)
        return model, [cells_of(model, TABLE[:500]) for _ in range(5)]

    first, (expected, *_) = watch(0)
    before = torch.cuda.memory_reserved()
    with ThreadPoolExecutor(8) as pool:
        watched = [*pool.map(watch, range(8))]
    assert all(found == expected for _, own in watched for found in own)
    assert torch.cuda.memory_reserved() - before < 8 * 30 * MEGABYTE
    allocated = torch.cuda.memory_allocated()
    del first, watched
    assert torch.cuda.memory_allocated() < allocated  # as when a model is reloaded, with no garbage collection
    assert watch(0)[1][-1] == expected


@needs_cuda
def test_the_commands_train_and_check_on_cuda(tmp_path):
    pq.write_table(TRAINING, tmp_path / "clean.parquet")
    pq.write_table(table_of(MIXED), tmp_path / "mixed.parquet")
    trained = dqwatch("train", tmp_path / "clean.parquet", "--out", tmp_path / "m", "--device", "cuda")
    assert trained.returncode == 0, trained.stderr
    checked = dqwatch(
        "check", tmp_path / "m", tmp_path / "mixed.parquet", "--findings", tmp_path / "f", "--device", "cuda"
    )
    assert checked.returncode in (0, 1), checked.stderr
    assert set(range(0, 600, 10)) <= {json.loads(line)["row"] for line in (tmp_path / "f").read_text().splitlines()}


@needs_cuda
def test_a_wide_table_fits_a_small_card():
    model = training.train(training.draft(deliveries(600, seed=0, blocks=10)), CUDA)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    assert len(model.check(deliveries(40_000, seed=1, wrong=0.01, blocks=10)).findings) > 300
    assert torch.cuda.max_memory_reserved() - before < 1024 * MEGABYTE
