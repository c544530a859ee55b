"""A folder of Parquet parts, read as one table."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from dqwatch.models.errors import InputError
from dqwatch.monitor.formats.batch import check_names, listed
from dqwatch.monitor.offline.files.parquet.parquet_file import ParquetFile, open_parquet, read_tables
from dqwatch.monitor.offline.files.parquet.parts import ParquetPart, find_parts

# Of all the parts' columns, that each part must have. Set by hand, as for a record of another schema.
_LEAST_SHARE_OF_COLUMNS = 0.5
_PANDAS = b"pandas"  # names the index; other writers' metadata would hide the partition keys from their readers


class ParquetFolder(ParquetFile):
    """Parts whose columns are matched by name, with partition keys as further columns. It is written as one file."""

    @cached_property
    def _parts(self) -> list[ParquetPart]:
        return find_parts(self.source.path)

    @cached_property
    def _schema(self) -> pa.Schema:
        """The narrowest that holds every part. Parts and columns with no values have no say in the types."""
        forms: dict[pa.Schema, ParquetPart] = {}
        declared: dict[str, pa.Field] = {}
        for part in self._parts:
            with open_parquet(part.path) as file:
                schema = _without_dictionaries(_with_keys(file.schema_arrow.empty_table(), part).schema)
                if file.metadata.num_rows:
                    self._check_part(part, schema)
                    declared |= {field.name: field for field in schema if not pa.types.is_null(field.type)}
                    forms.setdefault(_untyped_where_null(schema, file.metadata), part)
        if not forms:
            return schema
        unified = self._unified(forms)
        fields = (declared.get(field.name, field) if pa.types.is_null(field.type) else field for field in unified)
        kept = {key: value for key, value in (unified.metadata or {}).items() if key == _PANDAS}
        return pa.schema(fields, kept)

    def _check_part(self, part: ParquetPart, schema: pa.Schema) -> None:
        check_names(str(part.path), self._fields(schema.empty_table()).column_names, self.columns)

    def _unified(self, forms: dict[pa.Schema, ParquetPart]) -> pa.Schema:
        unified = next(iter(forms))
        for schema, part in forms.items():
            try:
                unified = pa.unify_schemas([unified, schema], promote_options="permissive")
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise InputError(f"{part.path} does not fit the parts before it ({error})") from error
        for schema, part in forms.items():
            lacking = [name for name in unified.names if name not in schema.names]
            if self.columns is None and len(schema) < _LEAST_SHARE_OF_COLUMNS * len(unified):
                raise InputError(f"{part.path} seems to be of another table: it lacks the others' {listed(lacking)}")
            unified = pa.schema((f.with_nullable(True) if f.name in lacking else f for f in unified), unified.metadata)
        return unified

    def _tables(self, rows: int) -> Iterator[pa.Table]:
        """Small parts are joined, as each chunk has a cost of its own."""
        held: list[pa.Table] = []
        count = 0
        for part in self._parts:
            for table in read_tables(part.path, rows):
                if count + table.num_rows > rows:
                    yield pa.concat_tables(held).combine_chunks()
                    held = []
                    count = 0
                held.append(self._conformed(_with_keys(table, part), part))
                count += table.num_rows
        if held:
            yield pa.concat_tables(held).combine_chunks()

    def _conformed(self, table: pa.Table, part: ParquetPart) -> pa.Table:
        cells = dict(zip(table.column_names, table.columns))
        absent = pa.nulls(table.num_rows)
        try:
            return pa.table([_cast(cells.get(f.name, absent), f.type) for f in self._schema], schema=self._schema)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{part.path} does not fit the types of the other parts ({error})") from error


def _with_keys(table: pa.Table, part: ParquetPart) -> pa.Table:
    """Some writers keep a key in the file as well, where it has its true type."""
    for name, value in part.keys.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table


def _without_dictionaries(schema: pa.Schema) -> pa.Schema:
    """Each part has its own, or none, and together they may outgrow the type of their indices."""
    fields = (f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema)
    return pa.schema(fields, schema.metadata)


def _untyped_where_null(schema: pa.Schema, footer: pq.FileMetaData) -> pa.Schema:
    """pandas takes a column with no values for floats, whatever it holds in other parts."""
    nulls: Counter[str] = Counter()
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            nulls[column.path_in_schema] += (column.statistics and column.statistics.null_count) or 0
    fields = (field.with_type(pa.null()) if nulls[field.name] == footer.num_rows else field for field in schema)
    return pa.schema(fields, schema.metadata)


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    if pa.types.is_float32(cells.type) and pa.types.is_float64(kind):
        cells = cells.cast(pa.string())  # or 12.36 would become 12.359999656677246
    return cells.cast(kind)
