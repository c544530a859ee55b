"""Every cause in the catalogue, through each part that it has. A new cause is tested by being listed there."""

from functools import partial

import msgspec
import numpy as np
import pytest

from dqwatch.models import store
from dqwatch.models.causes.catalogue import CAUSES, KNOWN_CAUSES
from dqwatch.models.causes.planting import CleanRows
from dqwatch.models.data.frame import Frame
from dqwatch.models.evaluation import evaluate
from tests.helpers import ROOT, table_of


def each_of(causes):
    return pytest.mark.parametrize("cause", causes, ids=lambda cause: cause.name)


@pytest.fixture(scope="module")
def evaluated(model, good_orders):
    """The trials, and the causes that explained any finding in them, with those sentences."""
    sentences = {}

    def recording(cause):
        explain = cause.explain

        def record(subject):
            sentence = explain(subject)
            sentences.setdefault(cause.name, []).append((subject.column.name, sentence))
            return sentence

        return record

    with pytest.MonkeyPatch.context() as patch:
        for cause in KNOWN_CAUSES:
            patch.setattr(cause, "explain", recording(cause))
        trials = [*evaluate(model, table_of(good_orders[:2000]), 40, np.random.default_rng(0))]
        optional = partial(msgspec.structs.replace, required=False)
        store.with_columns(model, optional).check(table_of([good_orders[0] | {"discount": "N/A"}]))
    return trials, sentences


@each_of(CAUSES)
def test_evaluate_plants_it_and_the_manual_names_it(evaluated, cause):
    own = [trial for trial in evaluated[0] if trial.kind == cause.name]
    assert sum(trial.planted for trial in own) >= 20
    assert f"`{cause.name}`" in (ROOT / "docs/commands.md").read_text().partition("### Planted errors")[2]


@each_of(KNOWN_CAUSES)
def test_a_known_cause_is_recognised_undone_and_explained(evaluated, cause):
    trials, sentences = evaluated
    own = [trial for trial in trials if trial.kind == cause.name]
    assert sum(trial.restored_likely for trial in own) >= 20
    assert all(column in sentence for column, sentence in sentences[cause.name])


@each_of(CAUSES)
def test_training_spoils_only_the_rows_that_it_means_to(model, good_orders, cause):
    clean = model.parts[0].framer.frame(model.parts[0].framer.arrays(table_of(good_orders[:400])))
    rows = CleanRows(model.parts[0].method.cascade.encoder, clean, np.random.default_rng(0))
    meant = np.arange(200)
    for corruption in cause.corruptions(rows):
        frame = Frame(clean.values.copy(), clean.states.copy())
        corruption.plant(rows, frame, rows.rng.choice(corruption.columns, len(meant)), meant)
        changed = ((frame.states != clean.states) | ~np.isclose(frame.values, clean.values, 0, 1e-9, True)).any(0)
        assert changed[meant].mean() > 0.3
        assert not changed[len(meant) :].any()
