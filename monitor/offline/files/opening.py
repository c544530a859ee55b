"""Choose a file's format by its extension."""

from collections.abc import Sequence
from pathlib import Path

from dqwatch.models.data.columns import Column
from dqwatch.models.errors import InputError
from dqwatch.monitor.offline.files.base import DataFile, TextOptions, is_compressed
from dqwatch.monitor.offline.files.csv_file import CsvFile
from dqwatch.monitor.offline.files.jsonl_file import JsonLinesFile
from dqwatch.monitor.offline.files.parquet_file import ParquetFile

_FORMATS: dict[str, type[DataFile]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), CsvFile),
    **dict.fromkeys((".parquet", ".pq"), ParquetFile),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JsonLinesFile),
}


def extension_of(path: Path) -> str:
    """In lower case, and less any .gz."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def format_of(path: Path) -> type[DataFile]:
    """The class for the extension, less any .gz. Raises `InputError` for one that is not known."""
    found = _FORMATS.get(extension_of(path))
    if found is None:
        raise InputError(f"cannot tell the format of {path}: the name should end in .csv, .parquet or .jsonl")
    if found is ParquetFile and is_compressed(path):
        raise InputError(f"{path} cannot end in .gz, as Parquet has its own compression")
    return found


def open_data(path: Path, columns: Sequence[Column] | None, options: TextOptions) -> DataFile:
    """The file in the format of its extension, not yet read. Raises `InputError` for no file, or an unknown format.

    With a model's `columns` it reads those; with None, all that the file has.
    """
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a file" if path.is_dir() else f"there is no file at {path}")
    return format_of(path)(path, columns, options)
