import pandas as pd
import pyarrow as pa
import pytest

import dqwatch
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import some_orders, times_swapped


def frame_of(orders):
    frame = pd.json_normalize(orders).astype({"product": "category", "quantity": "Int32", "unit_price": "float32"})
    times = {name: pd.to_datetime(frame[name]) for name in ("ordered_at", "shipped_at")}
    return frame.assign(**times).set_axis(["same"] * len(orders))


def test_a_frame_keeps_its_index_and_types_and_is_not_touched(model_path, good_orders):
    true = [order for order in good_orders if order["delivery"] == "standard"][:20]
    dirty = frame_of(
        [in_cents(true[0]), mistyped(true[1]), times_swapped(true[2]), true[3] | {"quantity": None}, *true[4:]]
    )
    before = dirty.copy()
    result = dqwatch.load(model_path).check(dirty, repair="likely")
    assert (result.statuses[:5], result.error_ratio) == (["repaired"] * 4 + ["clean"], 0.2)
    pd.testing.assert_frame_equal(result.repaired, frame_of(true), check_categorical=False)
    pd.testing.assert_frame_equal(dirty, before)
    assert list(result.findings["row"]) == [0, 1, 2, 2, 3]


def test_a_column_of_mixed_values_changes_in_its_wrong_cell_alone(model_path, good_orders):
    orders = [good_orders[0] | {"total": f"{good_orders[0]['total']} EUR"}, good_orders[1] | {"big": 2**70}]
    model = dqwatch.load(model_path)
    assert list(model.check(pd.DataFrame(orders)).repaired["total"]) == [order["total"] for order in good_orders[:2]]
    assert model.check(pd.DataFrame(orders), column_repair={"total": "none"}).statuses == ["flagged", "clean"]


def test_a_model_is_trained_saved_and_loaded(tmp_path):
    model = dqwatch.train(frame_of(some_orders(400)), roles={"quantity": "category"})
    model.accept("product", "sofa").save(tmp_path / "m")
    loaded, sofa = dqwatch.load(tmp_path / "m"), frame_of([some_orders(1)[0] | {"product": "sofa"}])
    assert (loaded.roles["quantity"], loaded.roles["ordered_at"]) == ("category", "time")
    assert [one.check(sofa).statuses for one in (model, loaded)] == [["flagged"], ["clean"]]
    assert loaded.check(sofa[:0]).findings.empty


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [([{}], {}, "not list"), (pa.table({"a": [1]}), {}, "lacks the model's columns"), (None, {"repair": "x"}, "safe")],
)
def test_bad_input_names_its_cause(model_path, data, options, cause):
    with pytest.raises(dqwatch.InputError, match=cause):
        dqwatch.load(model_path).check(data, **options)
