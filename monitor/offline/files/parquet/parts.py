"""Find the parts of a folder of Parquet, and the values that their partition folders give them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pyarrow as pa

from dqwatch.models.data.cells import to_array
from dqwatch.models.errors import InputError

# Such a table keeps files that it has replaced, and only its log says which they are.
_TABLE_LOGS = {"_delta_log": "a Delta", "metadata/*.metadata.json*": "an Iceberg", ".hoodie": "a Hudi"}
_ICEBERG_PARTS = "data"
_BESIDE_PARTS = (".crc", ".md")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPart:
    """One file, and the value of each partition key in its path."""

    path: Path
    keys: dict[str, pa.Scalar]


def find_parts(folder: Path) -> list[ParquetPart]:
    """The parts in natural order. Raises `InputError` for a folder that has none, or is of a table with a log."""
    for above in (folder.resolve(), *folder.resolve().parents):
        _refuse_table(above)
        if "=" not in above.name and above.name != _ICEBERG_PARTS:
            break
    paths = [*_files(folder)]
    if not paths:
        raise InputError(f"{folder} is a folder with no Parquet parts")
    texts = [_key_texts(path.parent.relative_to(folder)) for path in paths]
    names = dict.fromkeys(name for own in texts for name in own)
    keys = {name: _typed([own.get(name) for own in texts]) for name in names}
    return [ParquetPart(path, {name: keys[name][at] for name in texts[at]}) for at, path in enumerate(paths)]


def _refuse_table(folder: Path) -> None:
    for pattern, kind in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            advice = "export its current rows as Parquet"
            raise InputError(f"{folder} is {kind} table, whose old parts would be read with the new: {advice}")


def _files(folder: Path) -> Iterator[Path]:
    """As Spark lists them. Hive's parts have no extension, so only what is known to be no part is passed over."""
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if path.is_dir():
            _refuse_table(path)
            yield from _files(path)
        elif path.suffix.lower() not in _BESIDE_PARTS and path.stat().st_size:
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", unquote(path.name))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path.name


def _key_texts(folders: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in folders.parts if "=" in name)
    return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


def _typed(texts: Sequence[str | None]) -> pa.Array:
    """Numbers, if all are written as numbers are. Arrow's own guess would turn the code 012 into 12."""
    with suppress(msgspec.DecodeError):
        numbers = [None if text is None else msgspec.json.decode(text, type=int | float | bool) for text in texts]
        if all(text in (None, str(number).lower()) for text, number in zip(texts, numbers)):
            return to_array(numbers, set(map(type, numbers)))
    return pa.array(texts, pa.string())
