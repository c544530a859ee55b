"""One contract for every method."""

import json

import msgspec
import numpy as np
import pytest
import torch

from dqwatch.models import store, training
from dqwatch.models.methods.published.dquag import outlying_cells, weighted_loss
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.models.recipe import GivenGraph, GraphLayers, MethodName, Recipe
from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.incidents.ratio_test import RatioTest
from tests.helpers import dqwatch, encode, route, some_orders, table_of

RECIPES = {
    "default": Recipe(),
    "cdc": Recipe(MethodName.CDC),
    **{layers.value: Recipe(MethodName.DQUAG, layers=layers, cell_deviations=2.0) for layers in GraphLayers},
}
TRAINING = table_of(some_orders(1200, seed=0, first=0))
CLEAN = some_orders(600)
MIXED = [r | {"total": round(r["total"] * 1000)} if row % 10 == 0 else r for row, r in enumerate(CLEAN)]
ALL = RepairPolicy(RepairMode.ALL)


def train(recipe):
    return training.train(training.draft(TRAINING, recipe))


@pytest.fixture(scope="module", params=RECIPES)
def trained(request):
    return train(RECIPES[request.param])


def test_it_finds_a_gross_error_and_leaves_most_clean_rows_alone(trained):
    findings = trained.check(table_of(MIXED)).reported()
    rows = {finding.row for finding in findings}
    assert set(range(0, 600, 10)) <= rows
    assert len(rows) - 60 < 0.2 * 540
    places = [(finding.row, trained.names.index(finding.column)) for finding in findings]
    assert places == sorted(set(places))
    assert all(0 < finding.p_value <= 1 and finding.column in finding.explanation for finding in findings)


def test_a_verdict_does_not_depend_on_the_batch(trained):
    together = trained.check(table_of(MIXED), ALL).reported()
    for row in (0, 7, 130, 590):
        alone = [msgspec.structs.replace(f, row=row) for f in trained.check(table_of([MIXED[row]]), ALL).reported()]
        assert alone == [finding for finding in together if finding.row == row]


def test_the_repair_mode_is_obeyed(trained):
    table = table_of(MIXED)
    assert any(finding.applied for finding in trained.check(table, ALL).reported())
    assert not any(finding.applied for finding in trained.check(table, RepairPolicy(RepairMode.NONE)).reported())
    safely = [finding for finding in trained.check(table).reported() if finding.applied]
    assert all(float(finding.suggested) == CLEAN[finding.row]["total"] for finding in safely)


def test_a_stored_model_gives_the_same_findings(trained, tmp_path):
    (tmp_path / "model").write_bytes(store.serialise(trained))
    loaded = store.load(tmp_path / "model")
    assert loaded.check(table_of(MIXED), ALL).reported() == trained.check(table_of(MIXED), ALL).reported()
    assert store.serialise(loaded) == store.serialise(trained)


def test_it_serves_a_stream_of_odd_records(trained):
    odd = [{}, CLEAN[0] | {"total": "abc", "product": "sofa", "quantity": None, "discount": 1e300}, MIXED[0]]
    routed = route(trained, [*map(encode, odd), None], ALL)
    assert set(routed.outcomes) == {0, 1, 2}
    assert all(json.loads(outcome.findings_json) for outcome in routed.outcomes.values())
    assert route(trained, []).outcomes == {}


@pytest.mark.parametrize("name", ["default", "cdc", "gat-gin"])
def test_the_same_data_and_seed_give_the_same_file(name):
    table = TRAINING.slice(0, 250)
    recipes = [msgspec.structs.replace(RECIPES[name], seed=seed) for seed in (1, 1, 2)]
    first, again, other = (training.train(training.draft(table, recipe)) for recipe in recipes)
    assert store.serialise(first) == store.serialise(again)
    arrays = first.parts[0].method.arrays()
    assert any(not np.array_equal(array, arrays[key]) for key, array in other.parts[0].method.arrays().items())


def test_published_dquag_keeps_the_papers_rules():
    graph = GivenGraph("test", (("subtotal", "total"),))
    model = train(Recipe(MethodName.DQUAG, batch_factor=1.6, graph=graph))
    assert [type(layer).__name__ for layer in model.parts[0].method.network.layers] == ["GATConv", "GINConv"] * 2
    assert len(model.parts[0].method.settings.edges) == 2
    assert len({finding.row for finding in model.check(TRAINING).reported()}) == pytest.approx(60, abs=12)
    assert [RatioTest(model.usual).alerts(flagged, 100) for flagged in (8, 9)] == [False, True]


def test_the_cell_rule_needs_27_columns_at_five_deviations():
    assert [outlying_cells(np.eye(width, 1), 5).any() for width in (25, 27)] == [False, True]
    assert outlying_cells(np.eye(6, 1), 2).any()


def test_the_weighted_loss_discounts_rows_that_are_rebuilt_badly():
    cells, rebuilt = torch.zeros(1, 4), torch.tensor([[0.1, 0.1, 0.1, 3.0]])
    assert weighted_loss(cells, rebuilt, cells) < 0.1 * weighted_loss(cells, cells, rebuilt)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_published_cdc_covers_each_number_at_its_confidence(confidence):
    table = table_of(some_orders(4000, seed=0, first=0))
    model = training.train(training.draft(table, Recipe(MethodName.CDC, confidence=confidence)))
    findings = model.check(table_of(some_orders(4000))).reported()
    for column in ("unit_price", "total", "customer.city"):
        missed = sum(finding.column == column for finding in findings) / 4000
        assert missed == pytest.approx(1 - confidence, rel=0.5)


def test_a_published_method_is_chosen_at_training_and_used_by_check(tmp_path):
    (tmp_path / "clean.jsonl").write_bytes(b"\n".join(map(encode, some_orders(600, seed=0))))
    (tmp_path / "new.jsonl").write_bytes(b"\n".join(encode(in_cents(record)) for record in CLEAN))
    done = dqwatch("train", "clean.jsonl", "--out", "m", "--method", "dquag", "--layers", "gcn", cwd=tmp_path)
    assert "Published DQuaG (gcn)" in done.stdout
    done = dqwatch("check", "m", "new.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
