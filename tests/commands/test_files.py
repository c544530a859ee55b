"""Files as people save them, through `check`'s own code."""

import csv
import gzip
import io
import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dqwatch.models.data.cells import as_numbers, as_times, plain
from dqwatch.models.data.repairs import SAFE_REPAIRS
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.roles import profile_columns
from dqwatch.monitor.commands.check import CheckPaths, check
from dqwatch.monitor.commands.train import from_file
from dqwatch.monitor.demo.orders import in_cents, mistyped
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.formats.paths import flatten
from dqwatch.monitor.offline import sampling
from dqwatch.monitor.offline.files.base import TextOptions
from dqwatch.monitor.offline.files.findings_file import findings_writer
from tests.helpers import LIKELY, encode, route

PLAIN = TextOptions()


@pytest.fixture
def records(good_orders):
    """The true records, and the same with two errors."""
    true = good_orders[:300]
    return true, [in_cents(o) if at == 3 else mistyped(o) if at == 250 else o for at, o in enumerate(true)]


@pytest.fixture
def checked(model_path, tmp_path):
    def run(name, content, options=PLAIN):
        (tmp_path / name).write_bytes(content)
        outputs = CheckPaths(tmp_path / "findings.jsonl", tmp_path / f"repaired-{name}")
        check(model_path, tmp_path / name, options, outputs, 1000, LIKELY, "cpu")
        return [json.loads(line) for line in outputs.findings.read_text().splitlines()], outputs.repaired.read_bytes()

    return run


def as_csv(records, number=str, **dialect):
    text = io.StringIO()
    writer, rows = csv.writer(text, **{"lineterminator": "\n"} | dialect), [flatten(record) for record in records]
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(number(f"{cell:g}") if isinstance(cell, int | float) else cell for cell in row.values())
    return text.getvalue()


def comma(number):
    return number.replace(".", ",")


SAVED = {
    "plain": as_csv,
    "windows": lambda r: "\ufeff" + as_csv(r, lineterminator="\r\n"),
    "all quoted": lambda r: as_csv(r, quoting=csv.QUOTE_ALL),
    "tabs": lambda r: as_csv(r, delimiter="\t"),
    "semicolons and decimal commas": lambda r: as_csv(r, comma, delimiter=";"),
    "quoted decimal commas": lambda r: as_csv(r, comma, quoting=csv.QUOTE_ALL),
    "title rows": lambda r: "Orders, March\n\n" + as_csv(r),
    "padded title": lambda r: "sep=;\nOrders" + ";" * 12 + "\n" + as_csv(r, delimiter=";"),
    "empty rows": lambda r: as_csv(r).replace("\nord", "\n\n,,,\nord", 5) + "\n\n",
    "spaces after commas": lambda r: as_csv(r).replace(",", ", "),
    "no last newline": lambda r: as_csv(r).rstrip(),
    "trailing separators": lambda r: as_csv(r).replace("\n", ",\n"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_csv_file_gives_the_same_findings_and_comes_back_as_it_was_saved(checked, records, tmp_path, save):
    true, dirty = records
    findings, repaired = checked("data.csv", save(dirty).encode())
    assert [(f["row"], f["column"], f["applied"]) for f in findings] == [(3, "total", True), (250, "product", True)]
    assert repaired == save(true).encode()

    (tmp_path / "clean.csv").write_text(as_csv(dirty))
    saved, clean = (sampling.gather(from_file(tmp_path / name, PLAIN)).table for name in ("data.csv", "clean.csv"))
    assert saved == clean


def test_numbers_and_dates_as_spreadsheets_write_them(tmp_path):
    rows = ["(1.5);1.3.2024", "1.5-;2024/03/01", "\u22121.5;1 Mar 2024", "-1,500.0;March 1, 2024", "2;01/03/2024"]
    (tmp_path / "a.csv").write_text("\n".join(["amount;day", *rows]), "utf-8")
    table = sampling.gather(from_file(tmp_path / "a.csv", PLAIN)).table
    assert as_numbers(plain(table["amount"])).tolist() == [-1.5, -1.5, -1.5, -1500, 2]
    assert as_times(plain(table["day"])).tolist() == pytest.approx(
        [1709251200] * 4 + [float("nan")], abs=0, nan_ok=True
    )


def test_another_encoding_must_be_named(checked, records):
    true, dirty = (as_csv(some).encode("utf-16") for some in records)
    with pytest.raises(InputError, match="--encoding"):
        checked("data.csv", dirty)
    assert checked("data.csv", dirty, TextOptions("utf-16"))[1] == true


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"x,x\n1,2\n", "two columns named 'x'"),
        ("a.csv", b"1.5,2,x\n3,4,y\n", "no header"),
        ("a.csv", b'x,y\n1,2\n3,"4\n5,6\n', "a quote is out of place"),
        ("a.csv", b"x;y\n1,234;a\n7;b\n", "'1,234' in column 'x' may have a decimal or a thousands mark"),
        ("a.csv", b"x,y\n1,2,3\n1,2\n", "1 of 2 records are unreadable"),
        ("a.csv.gz", gzip.compress(b"x,y\n" * 999)[:-12], "damaged"),
        ("a.parquet", b"x,y\n1,2\n", "no Parquet file"),
        ("a.json", b'[\n{"x": 1},\n{"x": 2}\n]', "not JSON Lines"),
        ("a.xlsx", b"PK", "cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        sampling.gather(from_file(tmp_path / name, PLAIN))


def test_unreadable_rows_are_counted_and_kept(checked, records):
    true, dirty = (as_csv(some).replace("\nord", "\nstray,row\nord", 1).encode() for some in records)
    findings, repaired = checked("data.csv", dirty)
    assert [(f["row"], f["reason"]) for f in findings] == [(0, "unreadable"), (4, "scale"), (251, "typo")]
    assert repaired == true

    true, dirty = (b"\r\n".join([b'{"cut": ', b"", *map(encode, some)]) for some in records)
    findings, repaired = checked("data.jsonl.gz", gzip.compress(dirty))
    assert [finding["row"] for finding in findings] == [0, 4, 251]
    assert gzip.decompress(repaired) == true


def as_parquet(records, total=None):
    table = pa.Table.from_pylist(records)
    typed = {
        "ordered_at": pa.array([datetime.fromisoformat(r["ordered_at"]) for r in records], pa.timestamp("ms", "CET")),
        "product": table["product"].dictionary_encode(),
        "unit_price": table["unit_price"].cast(pa.float32()),
        "total": pa.array([Decimal(str(r["total"])) for r in records], pa.decimal128(12, 2)),
    }
    sink = io.BytesIO()
    pq.write_table(pa.table({name: typed.get(name, table[name]) for name in table.column_names}), sink)
    return sink.getvalue()


def test_parquet_keeps_its_types_and_every_format_gives_the_same_verdicts(checked, records, model):
    true, dirty = records
    dirty[9] = true[9] | {"customer": true[9]["customer"] | {"country": None}}
    findings, repaired = checked("data.parquet", as_parquet(dirty))
    repaired, wanted = (pq.read_table(io.BytesIO(content)) for content in (repaired, as_parquet(true)))
    assert (repaired.schema, repaired.to_pylist()) == (wanted.schema, wanted.to_pylist())

    def verdicts(findings):
        return [(f["row"], f["column"], f["reason"], f["suggested"], f["p_value"], f["applied"]) for f in findings]

    outcomes = route(model, [*map(encode, dirty)], LIKELY).outcomes
    streamed = [f | {"row": at} for at, r in outcomes.items() for f in json.loads(r.findings_json)]
    assert len(findings) == 3
    assert verdicts(streamed) == verdicts(findings)
    assert verdicts(checked("data.csv", as_csv(dirty).encode())[0]) == verdicts(findings)
    assert verdicts(checked("data.jsonl", b"\n".join(map(encode, dirty)))[0]) == verdicts(findings)


def test_a_repair_that_the_columns_type_cannot_hold_is_not_applied(checked, good_orders):
    orders = [in_cents(order) for order in good_orders[:50] if order["total"] % 1]
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(orders), sink)
    findings, repaired = checked("data.parquet", sink.getvalue())
    assert [(finding["reason"], finding["applied"]) for finding in findings] == [("scale", False)] * len(orders)
    assert pq.read_table(io.BytesIO(repaired)).to_pylist() == orders


def test_text_in_a_findings_spreadsheet_stays_text(model_path, tmp_path, good_orders):
    (tmp_path / "data.jsonl").write_bytes(encode(good_orders[0] | {"product": "=1+1", "discount": -900}))
    check(model_path, tmp_path / "data.jsonl", PLAIN, CheckPaths(tmp_path / "f.csv"), 1000, SAFE_REPAIRS, "cpu")
    observed = {row["column"]: row["observed"] for row in csv.DictReader((tmp_path / "f.csv").read_text().splitlines())}
    assert (observed["product"], observed["discount"]) == ("'=1+1", "-900")


def test_an_outputs_format_follows_its_whole_name(tmp_path):
    with findings_writer(tmp_path / "FOUND.TSV", "model"):
        pass
    assert (tmp_path / "FOUND.TSV").read_text().startswith("row\tcolumn\t")
    with pytest.raises(InputError, match="its own compression"), findings_writer(tmp_path / "f.parquet.gz", "model"):
        pass


def test_a_long_source_is_sampled_in_whole_stretches_from_start_to_end(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 10_000)
    sample = sampling.gather(Batch(pa.table({"n": range(at, at + 5000)})) for at in range(0, 100_000, 5000))
    assert sample.rows_read == 100_000
    assert sample.table["n"].to_pylist() == [n for n in range(100_000) if n // 1000 % 16 == 0]


def test_json_fields_that_vary_between_batches_are_joined():
    batches = [{"a": [1, 2], "b": [None, None]}, {"a": [2.5, None], "b.c": [1, 2]}, {"a": ["n/a", "3"]}]
    table = sampling.gather(Batch(pa.table(batch)) for batch in batches).table
    assert table.to_pydict() == {"a": ["1", "2", "2.5", None, "n/a", "3"], "b.c": [None, None, 1, 2, None, None]}
    assert profile_columns(table, {})[0].blanks == ("n/a",)
