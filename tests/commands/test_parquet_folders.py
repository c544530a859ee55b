"""Folders of Parquet parts, as their writers lay them out."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dqwatch.models.errors import InputError
from dqwatch.monitor.offline.files.parquet import parquet_file
from tests.commands.checking import TWO_REPAIRS, briefly, findings_of, spoilt, trained_on


def save(folder, parts):
    for name, content in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            pq.write_table(pa.table(content), folder / name)
    return folder


def test_parts_are_one_table_in_natural_order(model_path, good_orders, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_file, "_CHUNK_CELLS", 18 * 120)
    true = good_orders[:300]
    table = pa.Table.from_pylist(spoilt(true))
    narrow = table["unit_price"].cast(pa.float32())
    parts = {
        "part-1.snappy.parquet": table[:100].append_column("note", pa.repeat("gift", 100)),
        "part-2.snappy.parquet": table[100:110].select(table.column_names[::-1]),
        "part-3.snappy.parquet": pa.table({"total": pa.array([], pa.string())}),
        "part-4": b"",
        "part-10": table.set_column(table.column_names.index("unit_price"), "unit_price", narrow)[110:],
        **dict.fromkeys(["_SUCCESS", "_metadata", ".part-1.snappy.parquet.crc", "_temporary/0/part-5.parquet"], b"x"),
    }
    folder = save(tmp_path / "orders.parquet", parts)
    assert briefly(findings_of(model_path, folder, tmp_path / "r.parquet")) == TWO_REPAIRS
    wanted = [order | {"note": "gift" if at < 100 else None} for at, order in enumerate(true)]
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == wanted


def test_partition_keys_are_judged_and_repaired_as_columns(model_path, good_orders, tmp_path):
    true = good_orders[:300]
    keys = ["product", "shipping_fee"]
    pq.write_to_dataset(pa.Table.from_pylist(spoilt(true)), tmp_path / "orders", partition_cols=keys)
    findings = findings_of(model_path, tmp_path / "orders", tmp_path / "r.parquet")
    assert {(f["column"], f["applied"]) for f in findings} == {("total", True), ("product", True)}
    assert pq.read_table(tmp_path / "r.parquet").sort_by("order_id").to_pylist() == true


def test_keys_keep_their_spelling_and_columns_their_types(tmp_path):
    parts = {
        "_n=10/zip=012/at=a%2Fb/p.parquet": {"x": [2.5], "note": ["gift"], "__null_dask_index__": [0]},
        "_n=9/zip=345/at=__HIVE_DEFAULT_PARTITION__/p.parquet": {"x": [1], "note": pa.array([None], pa.float64())},
        "_n=11/zip=345/at=c/p.parquet": {"x": [3], "note": pa.array(["late"]).dictionary_encode(), "at": ["c"]},
    }
    assert trained_on(save(tmp_path, parts)).to_pydict() == {
        "x": [1, 2.5, 3],
        "note": [None, "gift", "late"],
        "_n": [9, 10, 11],
        "zip": ["345", "012", "345"],
        "at": [None, "a/b", "c"],
    }


PART = {"x": [1]}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"_SUCCESS": b""}, "no Parquet parts"),
        ({"a.parquet": PART, "_delta_log/0.json": b"{}"}, "is a Delta table"),
        ({"data/a.parquet": PART, "metadata/v1.metadata.json": b"{}"}, "is an Iceberg table"),
        ({"a.parquet": PART, "b.parquet": b"PAR1"}, "b.parquet is damaged"),
        ({"a.parquet": PART, "b.csv": b"x\n1\n"}, "b.csv is damaged or is no Parquet file"),
        ({"a.parquet": PART, "b.parquet": {"x": ["one"]}}, "b.parquet does not fit the parts before it"),
        ({"a.parquet": PART, "b.parquet": {"y": [1], "z": [2]}}, "a.parquet seems to be of another table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_that_cannot_be_read_names_the_cause(tmp_path, parts, cause):
    with pytest.raises(InputError, match=cause):
        trained_on(save(tmp_path, parts))


def test_a_refused_check_writes_nothing(model_path, good_orders, tmp_path):
    table = pa.Table.from_pylist(good_orders[:10])
    folder = save(tmp_path / "orders", {"a.parquet": table, "b.parquet": table.drop_columns("total")})
    before = {*tmp_path.rglob("*")}
    with pytest.raises(InputError, match="inside the input folder"):
        findings_of(model_path, folder, folder / "r.parquet")
    with pytest.raises(InputError, match=r"b\.parquet lacks the model's columns 'total'"):
        findings_of(model_path, folder, tmp_path / "r.parquet")
    assert {*tmp_path.rglob("*")} == before
