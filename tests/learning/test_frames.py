"""The quick ways to read cells and to weigh numbers give what the plain ways do."""

import numpy as np
import pyarrow as pa
import pytest

from dqwatch.models.data import backend, frame, spelling
from dqwatch.models.data.cells import text_of, to_array
from dqwatch.models.data.columns import Column
from dqwatch.models.data.frame import Framer
from dqwatch.models.data.shapes import ANY_SHAPE
from dqwatch.models.data.spelling import Speller
from dqwatch.models.features import encoding
from dqwatch.models.features.encoding import Encoder, snapped
from dqwatch.models.recipe import Role
from dqwatch.models.stream.clock import EventClock
from dqwatch.monitor.demo.orders import mistyped
from tests.helpers import some_orders, table_of


def assert_same(one, other):
    np.testing.assert_array_equal(one.values, other.values)
    np.testing.assert_array_equal(one.states, other.states)


@pytest.mark.parametrize("cells", [[7, -3, 12, 0, None, 5, 2**63 - 1], [True, None, False]])
@pytest.mark.parametrize("copies", [1, 100])
def test_integers_and_booleans_read_as_their_text_does(cells, copies):
    values = ("012", "7", "-0", "true", "-3", "+5", str(2**63), str(2**63 - 1), "False")
    framer = Framer([Column("code", Role.CATEGORY, values=values, counts=(9,) * len(values), shape=ANY_SHAPE)])
    few_texts = framer.frame([pa.array(cells).cast(pa.string())])
    assert_same(framer.frame([pa.array(cells * copies)]), few_texts.take(np.tile(np.arange(len(cells)), copies)))


def test_a_record_reads_the_same_alone_as_among_many(model):
    framer = model.parts[0].framer
    orders = [*some_orders(150), *map(mistyped, some_orders(50)), {}]
    together = framer.frame(framer.arrays(table_of(orders)))
    for row in range(140, len(orders)):
        assert_same(framer.frame(framer.arrays(table_of(orders).slice(row, 1))), together.take(np.array([row])))


@pytest.mark.parametrize("odd", [[], [{"a": "\ud800"}]])
def test_containers_become_the_same_text_together_as_one_by_one(odd):
    values = [[1, 2.5, "é"], None, {"a": {"b": None}}, [], *odd]
    assert to_array(values, set(map(type, values))).to_pylist() == [*map(text_of, values)]


def test_a_speller_keeps_a_bounded_number_of_texts_and_matches_them_as_before(monkeypatch):
    monkeypatch.setattr(spelling, "_MOST_RECENT", 3)
    known = ["Antwerp", "Bremen", "Cologne", "Zone A", "Zone B"]
    texts = ["Antwrrp", "bremen", "Zone C", "Oslo", "Colognee", "Antwrrp"]
    speller, fresh = Speller(known), [Speller(known).matches([text])[0] for text in texts]
    assert [[match.evident for match in own] for own in fresh] == [[True], [True], [False] * 2, [], [True], [True]]
    for count in (2, 6, 6, 3):
        assert speller.matches(texts[:count]) == fresh[:count]
        assert len(speller._recent) <= 3


@pytest.mark.parametrize("keys", [[3.0], [0.0, 1.0, 2.0], [-1.25, 0.5, 7.75], [1e-9, 1.0, 1e12]])
@pytest.mark.parametrize("copies", [1, 100])
def test_keys_are_found_among_few_values_and_many(keys, copies):
    values = np.array([*keys, keys[0] - 1, keys[0] + 0.001, keys[-1] + 1, np.nan, np.inf] * copies)
    assert backend.KeyIndex(np.array(keys)).find(values).tolist() == [*range(len(keys)), *[len(keys)] * 5] * copies


@pytest.mark.parametrize("jitter", [0, 30])
def test_a_clock_follows_the_median_of_times_in_order_or_not(jitter):
    times = 1e9 + np.arange(200) + jitter * np.random.default_rng(0).random(200)
    medians = [np.median(np.pad(times, (8, 0))[at : at + 9]) for at in range(200)]
    assert EventClock().advance(times).tolist() == np.maximum.accumulate(medians).tolist()


def test_columns_that_are_read_side_by_side_read_the_same(model, monkeypatch):
    framer = model.parts[0].framer
    arrays = framer.arrays(table_of([*some_orders(50), *map(mistyped, some_orders(50)), {}]))
    one_by_one = framer.frame(arrays)
    monkeypatch.setattr(frame, "_LEAST_ROWS_FOR_THREADS", 1)
    monkeypatch.setattr(frame, "_THREADS", 4)
    assert_same(framer.frame(arrays), one_by_one)


@pytest.mark.parametrize("longest_grid", [50_000, 100])
def test_the_joined_codebooks_give_each_value_its_own_codebook_s_slot(model, monkeypatch, longest_grid):
    monkeypatch.setattr(encoding, "_LONGEST_GRID", longest_grid)
    own = model.parts[0].method.cascade.encoder
    encoder = Encoder(own.columns, own.nodes, own.codebooks, own.relations, own.regressions, own.constants)
    nodes = np.arange(len(own.nodes))[:, None]
    drawn = [np.random.default_rng(0).choice(book.middles, 200) for book in own.codebooks]
    values = snapped(np.hstack([drawn, np.full((len(nodes), 2), [-1e30, 1e30])]), own.steps[nodes])[0]
    first = 0
    for book, row, slots in zip(own.codebooks, values, encoder.slots(nodes, values)):
        assert (slots - first).tolist() == book.slots(row).tolist()
        first += len(book.counts)
