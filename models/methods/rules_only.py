"""The method for a table with too few rows for networks, or nothing for them to learn. It repairs nothing."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.causes.base import Diagnosis, Subject
from dqwatch.models.causes.symptoms import symptom
from dqwatch.models.constants import CASCADE_CONSTANTS, CascadeConstants
from dqwatch.models.data.findings import Assessment, Finding
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.detection.cascade import Scores
from dqwatch.models.detection.rules import Rules
from dqwatch.models.detection.suspects import FlaggedRows
from dqwatch.models.methods.base import TrainingSet
from dqwatch.models.methods.description import describe_relations
from dqwatch.models.methods.hybrid import MOST_FINDINGS
from dqwatch.models.nn.weights import NamedArrays
from dqwatch.models.policy import RepairMode
from dqwatch.models.profiling.discovery import discover_relations
from dqwatch.models.profiling.relations import Ordering, Relation, statuses
from dqwatch.models.repair.explanation import explain

_ROWS_AT_ONCE = 16_384  # set by hand, as for the networks
_LEAST_ROWS_FOR_RELATIONS = 60  # set by hand: twice the fewest on which a relation is tried, so that it has later rows


class RulesOnlySettings(msgspec.Struct, frozen=True, tag="rules", tag_field="method"):
    """What a model file holds of this method, beside its columns."""

    relations: tuple[Relation, ...]
    cascade_constants: CascadeConstants
    rows: int  # that it has learned from


class RulesOnly:
    """Flags what breaks the columns' rules and bounds, or an equation or lookup that training never saw broken."""

    rows_at_once = _ROWS_AT_ONCE
    device = torch.device("cpu")

    def __init__(self, framer: Framer, settings: RulesOnlySettings) -> None:
        self.framer = framer
        self.settings = settings
        self._rules = Rules(framer.columns, settings.relations, settings.cascade_constants)

    @classmethod
    def learn(cls, training_set: TrainingSet) -> RulesOnly:
        """An order between two columns is left out, as few rows often have one by chance."""
        known = training_set.known
        enough = len(known) >= _LEAST_ROWS_FOR_RELATIONS
        found = discover_relations(training_set.framer.columns, known, training_set.rng) if enough else []
        exact = (one for one in found if not isinstance(one, Ordering) and (one.status(known.values) >= 0).all())
        return cls(training_set.framer, RulesOnlySettings(tuple(exact), CASCADE_CONSTANTS, len(known)))

    @property
    def relations(self) -> Sequence[Relation]:
        """Those that held without exception."""
        return self.settings.relations

    def arrays(self) -> NamedArrays:
        """It has none."""
        return {}

    def describe(self, whole: bool) -> list[str]:
        """Its relations, if it has any."""
        return describe_relations(self.relations, (), self.framer.columns, whole) if self.relations else []

    def edges(self) -> list[tuple[str, str]]:
        """None, as it has no graph."""
        return []

    def scores(self, frame: Frame, trained_on: bool = False) -> Iterator[Scores]:
        """A broken relation counts against its target, unless another of its cells breaks a rule."""
        constants = self.settings.cascade_constants
        found = statuses(self.relations, frame.values)
        cells = self._rules.scores(frame, found)
        for relation, status in zip(self.relations, found):
            unexplained = (status < 0) & (cells[list(relation.members)].max(0) == constants.cleared)
            cells[relation.target, unexplained] = constants.rules.broken_relation
        rows = cells.max(0, initial=constants.cleared)
        if len(wrong := np.flatnonzero(rows > constants.cleared)):
            yield Scores(wrong, rows[wrong], cells[:, wrong], found[:, wrong], np.empty((0, len(wrong))))

    def assess(self, arrays: list[pa.Array], frame: Frame, policy: list[RepairMode]) -> Assessment:
        """Each finding gives the symptom, and suggests nothing."""
        assessment = Assessment()
        p_value = 1 / (self.settings.rows + 1)
        for scores in self.scores(frame):
            rows = scores.suspects
            flagged = FlaggedRows(self.framer, self.relations, arrays, rows, frame.take(rows), scores.statuses)
            for row, wrong in enumerate((scores.cells > self.settings.cascade_constants.cleared).T):
                for at in np.flatnonzero(wrong)[:MOST_FINDINGS].tolist():
                    name = self.framer.columns[at].name
                    reason = symptom(flagged, at, row)
                    explanation = explain(Subject(flagged, at, row, Diagnosis(reason), None))
                    finding = Finding(name, FieldPath(name), reason, explanation, flagged.text(at, row), None, p_value)
                    assessment.add(rows.item(row), finding, None)
        return assessment
