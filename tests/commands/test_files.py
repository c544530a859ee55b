"""Files as people save them, through `check`'s own code."""

import csv
import gzip
import io
import json
import os
import sys
import threading
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dqwatch.models.data.cells import as_numbers, as_times, plain
from dqwatch.models.errors import InputError
from dqwatch.models.profiling.roles import profile_columns
from dqwatch.monitor.commands.check import CheckPaths, check
from dqwatch.monitor.demo.orders import in_cents
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.formats.paths import flatten
from dqwatch.monitor.offline import sampling
from dqwatch.monitor.offline.files import json_array_file
from dqwatch.monitor.offline.files.base import TextOptions
from dqwatch.monitor.offline.files.findings_file import findings_writer
from dqwatch.monitor.offline.files.opening import open_data
from dqwatch.monitor.settings import FOR_FILES
from tests.commands.checking import PLAIN, TWO_REPAIRS, briefly, findings_of, spoilt, trained_on
from tests.helpers import LIKELY, dqwatch, encode, route


@pytest.fixture
def records(good_orders):
    """The true records, and the same with two errors."""
    true = good_orders[:300]
    return true, spoilt(true)


@pytest.fixture
def checked(model_path, tmp_path):
    def run(name, content, options=PLAIN):
        (tmp_path / name).write_bytes(content)
        repaired = tmp_path / f"repaired-{name}"
        return findings_of(model_path, tmp_path / name, repaired, options), repaired.read_bytes()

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
    assert briefly(findings) == TWO_REPAIRS
    assert repaired == save(true).encode()

    (tmp_path / "clean.csv").write_text(as_csv(dirty))
    saved, clean = (trained_on(tmp_path / name) for name in ("data.csv", "clean.csv"))
    assert saved == clean


def test_numbers_and_dates_as_spreadsheets_write_them(tmp_path):
    rows = ["(1.5);1.3.2024", "1.5-;2024/03/01", "\u22121.5;1 Mar 2024", "-1,500.0;March 1, 2024", "2;01/03/2024"]
    (tmp_path / "a.csv").write_text("\n".join(["amount;day", *rows]), "utf-8")
    table = trained_on(tmp_path / "a.csv")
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
        ("a.jsonl", b'[\n{"x": 1},\n{"x": 2}\n]', "not JSON Lines"),
        ("a.json", b'[{"x": 1}, {"x": 2}, {"x"', "element 3 of the array is cut off"),
        ("a.json", b'[{"x": 1} {"x": 2}]', "element 1 .* no valid JSON"),
        ("a.json", b'[{"x": 1},]', "element 2 .* no valid JSON"),
        ("a.json", b'[{"x": 1}]\n[{"x": 2}]', "goes on after the end"),
        ("a.json", b"[[1, 2], [3, 4]]", "not a JSON array of UTF-8 objects"),
        ("a.json", b"[" * 100_000, "nested too deep"),
        ("a.json.gz", b"[]", "no gzip file"),
        ("a.xlsx", b"PK", "is no Excel workbook"),
        ("a.xlsx.gz", b"PK", "its own compression"),
        ("a.xls", b"", "save it as .xlsx"),
        ("a.dat", b"x,y\n", "cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        trained_on(tmp_path / name)


def test_unreadable_rows_are_counted_and_kept(checked, records):
    true, dirty = (as_csv(some).replace("\nord", "\nstray,row\nord", 1).encode() for some in records)
    findings, repaired = checked("data.csv", dirty)
    assert [(f["row"], f["reason"]) for f in findings] == [(0, "unreadable"), (4, "scale"), (251, "typo")]
    assert repaired == true

    true, dirty = (b"\r\n".join([b'{"cut": ', b"", *map(encode, some)]) for some in records)
    findings, repaired = checked("data.jsonl.gz", gzip.compress(dirty))
    assert [finding["row"] for finding in findings] == [0, 4, 251]
    assert gzip.decompress(repaired) == true


def as_lines(records):
    return "\n".join(map(json.dumps, records))


def in_envelope(record):
    return {"op": "c", "source": {}, "after": record}


AS_JSON = {
    "compact": lambda r: json.dumps(r, separators=(",", ":")),
    "pretty, from Windows": lambda r: "\ufeff" + json.dumps(r, indent=2).replace("\n", "\r\n") + "\r\n",
    "change events": lambda r: json.dumps([{"op": "d", "source": {}, "after": None}, *map(in_envelope, r)]),
    "lines": as_lines,
}


@pytest.mark.parametrize("save", AS_JSON.values(), ids=AS_JSON)
def test_a_json_file_gives_the_same_findings_and_comes_back_as_it_was_saved(checked, records, tmp_path, save):
    true, dirty = records
    findings, repaired = checked("data.json.gz", gzip.compress(save(dirty).encode()))
    assert [(f["column"], f["applied"]) for f in findings] == [("total", True), ("product", True)]
    assert gzip.decompress(repaired) == save(true).encode()
    (tmp_path / "clean.jsonl").write_text(as_lines(dirty))
    assert trained_on(tmp_path / "data.json.gz") == trained_on(tmp_path / "clean.jsonl")


def test_an_odd_element_of_an_array_is_judged_like_a_line(checked, good_orders):
    order = good_orders[0]
    bodies = [encode(order | {"discount": float("nan")}), b"12", b'{"a": "\xff"}', b"null", encode(in_cents(order))]
    findings, repaired = checked("data.json", b"[" + b", ".join(bodies) + b"]")
    as_in_lines, repaired_lines = checked("data.jsonl", b"\n".join(bodies))
    assert [f["reason"] for f in findings] == ["wrong_type", *["unreadable"] * 3, "scale"]
    assert findings == as_in_lines
    assert repaired == b"[" + repaired_lines.replace(b"\n", b", ") + b"]"
    assert checked("data.json", b" [ ]\n") == ([], b" [ ]\n")


def test_an_array_is_split_alike_wherever_a_block_ends(tmp_path, monkeypatch):
    content = '[ {"a": "],\\"é"} ,12345,\n{"a": [1, {}]}, true ,{"a": -Infinity} ] \n'.encode()
    (tmp_path / "a.json").write_bytes(content)
    for size in range(1, len(content)):
        monkeypatch.setattr(json_array_file, "_BLOCK_BYTES", size)
        data = open_data(tmp_path / "a.json", None, PLAIN)
        with data.rewriter(tmp_path / "b.json", False) as rewrite:
            (chunk,) = data.chunks()
            rewrite(chunk, {})
        assert (chunk.batch.table["a"].to_pylist(), [*chunk.batch.unreadable]) == (['],"é', "[1,{}]", "-inf"], [1, 3])
        assert (tmp_path / "b.json").read_bytes() == content
    monkeypatch.setattr(json_array_file, "_BLOCK_BYTES", 4)
    monkeypatch.setattr(json_array_file, "MAX_RECORD_BYTES", 10)
    with pytest.raises(InputError, match="element 1 of the array is over"):
        trained_on(tmp_path / "a.json")


def pipe_in(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    return Path("-")


@pytest.mark.parametrize(("save", "name"), [(as_csv, "r.csv"), (as_lines, "r.jsonl"), (json.dumps, "r.json")])
def test_standard_input_and_a_named_pipe_need_no_extension(model_path, records, tmp_path, monkeypatch, save, name):
    true, dirty = (save(some).encode() for some in records)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[gzip.compress(dirty)], daemon=True).start()
    for data in (tmp_path / "pipe", pipe_in(monkeypatch, dirty)):
        assert briefly(findings_of(model_path, data, tmp_path / name)) == TWO_REPAIRS
        assert (tmp_path / name).read_bytes() == true
    assert trained_on(pipe_in(monkeypatch, true)) == trained_on(tmp_path / name)


@pytest.mark.parametrize(("start", "record"), [(b"a,b\n", b"1,2\n"), (b"", b'{"a":1}\n'), (b"[", b'{"a":1},')])
def test_a_pipe_is_judged_before_it_ends(monkeypatch, start, record):
    content = start + record * 500_000
    chunks = open_data(pipe_in(monkeypatch, content), None, PLAIN).chunks()
    assert len(next(chunks).batch)
    assert sys.stdin.buffer.tell() < len(content) / 2


def test_the_command_takes_a_dash_for_standard_input(model_path, records, tmp_path):
    done = dqwatch("check", model_path, "-", "--findings", tmp_path / "f.csv", input=as_csv(records[1]))
    assert done.stdout.startswith("300 records: 298 clean"), done.stderr


def test_input_that_cannot_be_piped_names_the_cause(model_path, records, tmp_path, monkeypatch):
    for content, cause in [
        (b"\n", "standard input is empty"),
        (as_parquet(records[0]), "is Parquet, which cannot be read from a pipe"),
        (gzip.compress(b"x,y\n" * 99)[:-12], "standard input is damaged"),
        (b'{"a": 1}', "r.csv should end in .jsonl"),
    ]:
        with pytest.raises(InputError, match=cause):
            findings_of(model_path, pipe_in(monkeypatch, content), tmp_path / "r.csv")
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin, pytest.raises(InputError, match="nothing is piped"):
        monkeypatch.setattr(sys, "stdin", stdin)
        trained_on(Path("-"))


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
    check(model_path, tmp_path / "data.jsonl", PLAIN, CheckPaths(tmp_path / "f.csv"), FOR_FILES, "cpu")
    observed = {row["column"]: row["observed"] for row in csv.DictReader((tmp_path / "f.csv").read_text().splitlines())}
    assert (observed["product"], observed["discount"]) == ("'=1+1", "-900")


def test_an_outputs_format_follows_its_whole_name(tmp_path):
    with findings_writer(tmp_path / "FOUND.TSV", "model"):
        pass
    assert (tmp_path / "FOUND.TSV").read_text().startswith("row\tcolumn\t")
    with pytest.raises(InputError, match="its own compression"), findings_writer(tmp_path / "f.parquet.gz", "model"):
        pass
    with pytest.raises(InputError, match="cannot be written as"), findings_writer(tmp_path / "f.xlsx", "model"):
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
