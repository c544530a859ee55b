"""A trained model: records in, findings out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.data.columns import Column
from dqwatch.models.data.findings import Assessment
from dqwatch.models.history.faults import History
from dqwatch.models.methods.description import describe_unkept_values
from dqwatch.models.methods.hybrid import Hybrid
from dqwatch.models.policy import SAFE_REPAIRS, RepairPolicy
from dqwatch.models.profiling.histograms import UNCOUNTED, Histogram, buckets_of, edge_table
from dqwatch.models.recipe import MethodName, Recipe
from dqwatch.models.records.acceptances import Accepted, Waiver
from dqwatch.models.records.checking import Cells, Checked, Checker
from dqwatch.models.records.description import describe_history, describe_parts
from dqwatch.models.records.drift_cells import counted
from dqwatch.models.records.exemptions import Exemption
from dqwatch.models.records.part import Part
from dqwatch.models.records.rows import ShreddedRecords
from dqwatch.models.records.stream_description import describe_stream
from dqwatch.models.rulebook.book import Rulebook
from dqwatch.models.rulebook.enforcement import enforce
from dqwatch.models.rulebook.fields import FieldValues
from dqwatch.models.rulebook.rules_file import RulesFile
from dqwatch.models.stream.hashing import hash_rows
from dqwatch.models.stream.profile import StreamProfile
from dqwatch.models.stream.rates import UsualRatio
from dqwatch.models.structure.layout import RECORDS, Layout
from dqwatch.models.structure.record_types import UNKNOWN_TYPE, RecordTypes

# Of the containers in a block of records. Set by hand: their items take about twenty times as much once they are open.
_CONTAINER_BYTES_AT_ONCE = 8 * 2**20


class Provenance(msgspec.Struct, frozen=True):
    """What a model was trained on, and with which choices, so that `refresh` can repeat them."""

    rows: int
    duplicates: int
    held_out: int
    recipe: Recipe
    history: History = History()


@dataclass(kw_only=True)
class CheckResult(Assessment):
    """The assessment of a table, with what the tests for incidents need to know of it. Everything is by row."""

    buckets: np.ndarray  # [column, row]: where each cell lies in its column's histogram
    kinds: np.ndarray  # each record's type; 0 where the stream has just one
    row_hashes: np.ndarray  # of each record's own numbers, times and categories, where duplicates are told by those
    new_types: list[int] = field(default_factory=list)  # records of a type that training did not see, and not judged
    new_fields: dict[str, list[int]] = field(default_factory=dict)  # inside containers
    too_long: list[int] = field(default_factory=list)  # records with too many items to be judged


@dataclass
class TrainedModel:
    """All that a model file holds: how the records are built, a calibrated part for each table, and what is usual."""

    columns: list[Column]
    layout: Layout
    types: RecordTypes | None
    parts: list[Part]  # a parent before its items; flat records of one kind have just one
    usual: UsualRatio
    histograms: list[Histogram]  # one for each column
    provenance: Provenance
    stream: StreamProfile | None = None  # None in a model of format 3 or earlier
    id: str = ""  # the start of its file's checksum; and where rules change it, a plus and their version
    rules: Rulebook | None = None  # from a file of their own
    accepted: Accepted = field(default_factory=Accepted)  # since training; `stream` has those of its own applied

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in their order."""
        return [column.name for column in self.columns]

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """The columns, in their order."""
        return dict(zip(self.names, self.columns))

    @property
    def type_names(self) -> tuple[str, ...]:
        """Of its types of record, the commonest first; none where it has just one."""
        return self.types.names if self.types else ()

    def type_name(self, kind: int | None) -> str | None:
        """None for what is no one known type."""
        return self.type_names[kind] if kind is not None and 0 <= kind < len(self.type_names) else None

    @property
    def device(self) -> torch.device:
        """Where its networks run."""
        return max((part.method.device for part in self.parts), key=lambda device: device.type != "cpu")

    def with_rules(self, file: RulesFile | None) -> TrainedModel:
        """The same model under these rules, or under none. Raises `InputError` for a mistake in the file."""
        rules = None
        if file:
            from dqwatch.models.rulebook.binding import bind  # only now is the parser needed

            rules = bind(file, self.columns, self.layout, self.types, self.parts)
        version = f"+{rules.version}" if rules and rules.version else ""
        return replace(self, rules=rules, id=self.id.partition("+")[0] + version)

    @property
    def _parts_in_use(self) -> list[Part]:
        return self.rules.parts if self.rules else self.parts

    def warm_up(self) -> None:
        """Do now what the first small batches would wait for."""
        for part in self._parts_in_use:
            if isinstance(part.method, Hybrid):
                part.method.cascade.warm_up()

    def edges(self) -> list[tuple[str, str]]:
        """The pairs of columns that the feature graph of any part links."""
        return [*dict.fromkeys(edge for part in self.parts for edge in part.method.edges())]

    def describe(self, whole: bool = False) -> list[str]:
        """What it has learned, in lines for a person: the `whole` of it, or what fits a screen."""
        duplicates = self.provenance.duplicates
        recipe = self.provenance.recipe
        copies = f"Left out {duplicates:,} rows that repeat earlier ones, as copies would make the threshold too tight."
        calibrated = f"Calibrated to flag at most {100 * recipe.false_flag_rate:g}% of clean rows."
        return [
            *describe_history(self.provenance.history, whole),
            *([copies] if duplicates else []),
            *describe_unkept_values(self.columns, whole),
            *([f"Feature graph: {len(recipe.graph.edges)} edges from {recipe.graph.source}."] if recipe.graph else []),
            *describe_parts(self.parts, self.types, whole),
            *([calibrated] if recipe.method is MethodName.DEFAULT else []),
            f"On {self.provenance.held_out:,} held-out rows, the usual error ratio is {self.usual.ratio:.2%}.",
            *describe_stream(self.stream, whole),
            *self.accepted.describe(self.by_name),
            *(self.rules.describe(whole) if self.rules else []),
            *(f"Warning: {warning}" for warning in self.provenance.history.warnings),
        ]

    def shredded(self, table: pa.Table, withheld: Mapping[str, np.ndarray] | None = None) -> ShreddedRecords:
        """The table's records, taken apart into the rows of its parts."""
        return ShreddedRecords(table, self.layout, self.types, self.by_name, withheld)

    def check(
        self,
        table: pa.Table,
        repair: RepairPolicy = SAFE_REPAIRS,
        hidden: Mapping[str, np.ndarray] | None = None,
        trained_on: bool = False,
    ) -> CheckResult:
        """Find the wrong cells of a table, and the repairs that the policy allows. It changes nothing itself.

        The table has a column for each field, with a container as one cell, and a column that it lacks is null.
        `hidden` has masks, by column, of cells whose value is not known. With `trained_on`, the records are training's.
        """
        repair.require_columns(self.names)
        result = CheckResult(
            buckets=np.full((len(self.columns), table.num_rows), UNCOUNTED, np.uint8),
            kinds=np.zeros(table.num_rows, np.int32),
            row_hashes=np.zeros(table.num_rows, np.uint64),
        )
        hashing = trained_on or bool(self.stream and self.stream.identity and self.stream.identity.whole)
        for start, block in self._blocks(table):
            masks = {name: mask[start : start + block.num_rows] for name, mask in (hidden or {}).items()}
            records, checked = self.examine(block, repair, masks, trained_on)
            for cells in checked.cells:
                self._bucket(cells, result.buckets[:, start : start + block.num_rows])
                if hashing and cells.part.level == RECORDS:
                    result.row_hashes[start + cells.records] = hash_rows(
                        cells.frame, cells.part.columns, cells.part.record_type or 0
                    )
            if records.kinds is not None:
                result.kinds[start : start + block.num_rows] = records.kinds
            result.findings |= {start + row: own for row, own in checked.findings.items()}
            result.repairs |= {start + row: own for row, own in checked.repairs.items()}
            result.new_types += [start + row for row in checked.new_types]
            result.too_long += (start + np.flatnonzero(records.shreds.too_long)).tolist()
            for name, rows in records.shreds.new_fields.items():
                result.new_fields.setdefault(name, []).extend(start + row for row in rows)
        return result

    def examine(
        self, table: pa.Table, repair: RepairPolicy, hidden: Mapping[str, np.ndarray], trained_on: bool = False
    ) -> tuple[ShreddedRecords, Checked]:
        """Like `check`, but all at once, and with the rows of each part."""
        records = self.shredded(table, hidden)
        p_value = 1 / (self.provenance.held_out + 1)
        checker = Checker(records, repair, hidden, p_value, trained_on, self._exemptions_of)
        checked = checker.check(self._parts_in_use, self.types)
        self._waive(records, checked)
        if self.rules and self.rules.clauses:
            enforce(self.rules.clauses, FieldValues(records, hidden), checked, repair, p_value)
            checked.put_in_order(self.names)
        return records, checked

    def _exemptions_of(self, part: Part) -> list[Exemption]:
        own = (one for entry in self.accepted.entries for one in entry.exemptions if one.level == part.level)
        return [
            one
            for one in own
            if {one.column, one.where.column if one.where else one.column}.issubset(part.names)
            and (one.record_type is None or self.type_name(part.record_type) in (one.record_type, None))
        ]

    def _waive(self, records: ShreddedRecords, checked: Checked) -> None:
        waivers = {waiver for entry in self.accepted.entries for waiver in entry.waivers}
        for row, findings in [*checked.findings.items()] if waivers else ():
            kind = self.type_name(None if records.kinds is None else records.kinds.item(row))
            checked.findings[row] = [one for one in findings if Waiver(one.column, one.reason, kind) not in waivers]
            if not checked.findings[row]:
                del checked.findings[row]

    def _blocks(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        rows = min(part.method.rows_at_once for part in self.parts)
        containers = [nest.name for nest in self.layout.nests if nest.name in table.schema.names]
        if size := containers and table.select(containers).nbytes:
            rows = min(rows, max(table.num_rows * _CONTAINER_BYTES_AT_ONCE // size, 1))
        return ((start, table.slice(start, rows)) for start in range(0, table.num_rows, rows))

    @cached_property
    def _counted(self) -> dict[int, tuple[list[int], np.ndarray, np.ndarray]]:
        """By the identity of each part, its columns that have a histogram: their places there and here, and edges."""
        places = {name: at for at, name in enumerate(self.names)}
        found = {}
        for part in (part for part in self._parts_in_use if part.record_type != UNKNOWN_TYPE):
            own = counted(part.columns, self.by_name)
            here = [places[part.names[at]] for at in own]
            found[id(part)] = own, np.array(here, int), edge_table([self.histograms[place] for place in here])
        return found

    def _bucket(self, cells: Cells, buckets: np.ndarray) -> None:
        own, places, edges = self._counted[id(cells.part)]
        where = places if len(cells.records) == buckets.shape[1] else (places[:, None], cells.records)
        buckets[where] = buckets_of(edges, cells.frame.values[own], cells.frame.states[own])
