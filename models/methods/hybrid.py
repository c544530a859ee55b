"""The default method: DQuaG and CDC blended, calibrated on the row, with repairs that undo a cause."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.causes.base import Diagnoses, Subject
from dqwatch.models.constants import CascadeConstants, FeatureConstants
from dqwatch.models.data.findings import Assessment, Finding
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.data.paths import FieldPath
from dqwatch.models.data.repairs import Repair, repair_to, value_of
from dqwatch.models.detection import conformal
from dqwatch.models.detection.cascade import Cascade
from dqwatch.models.detection.likelihood import Likelihood
from dqwatch.models.detection.prediction_sets import Expected, PredictionSets, describe_sizes
from dqwatch.models.detection.stages import Scores
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.features.graph import named_pairs
from dqwatch.models.features.nodes import Node
from dqwatch.models.fit.outliers import LeftOut
from dqwatch.models.methods.description import describe_held_back, describe_left_out, describe_relations
from dqwatch.models.nn.cdc import CDC
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Prefilter
from dqwatch.models.nn.weights import NamedArrays, load_weights, weights_of
from dqwatch.models.policy import RepairMode
from dqwatch.models.profiling.relations import Relation
from dqwatch.models.recipe import Role
from dqwatch.models.repair.certainty import HeldBackRepair, grade
from dqwatch.models.repair.diagnosis import diagnose
from dqwatch.models.repair.explanation import explain
from dqwatch.models.repair.fixpoint import FlaggedCell, FlaggedCells, repair_to_fixpoint
from dqwatch.models.repair.witnesses import Witness

# Of one record, set by hand: the search for causes costs as much as flagged cells times columns.
MOST_FINDINGS = 32
_PREFILTER = "screen"  # the name of its arrays in a model file


class HybridSettings(msgspec.Struct, frozen=True, tag="default", tag_field="method"):
    """What a model file holds of the default method, beside its arrays."""

    nodes: tuple[Node, ...]
    relations: tuple[Relation, ...]
    false_flag_rate: float
    feature_constants: FeatureConstants
    cascade_constants: CascadeConstants
    set_sizes: dict[str, float] = {}  # each column's mean relative prediction set, on held-out rows
    witnesses: tuple[Witness, ...] = ()
    held_back: tuple[HeldBackRepair, ...] = msgspec.field(default=(), name="restraints")
    left_out: tuple[LeftOut, ...] = ()


class Hybrid:
    """Flags the rows whose score from the cascade passes a conformal threshold, and diagnoses their cells."""

    def __init__(
        self, framer: Framer, settings: HybridSettings, cascade: Cascade, sets: PredictionSets, reference: np.ndarray
    ) -> None:
        """`reference` holds the sorted scores of held-out clean rows."""
        self.framer = framer
        self.settings = settings
        self.cascade = cascade
        self.sets = sets
        self.reference = reference
        self.rows_at_once = cascade.rows_at_once
        self.device = cascade.device
        least = cascade.constants.least_threshold
        # Rules always apply. Where new values alone use up the rate, the networks get their strictest threshold.
        strictest = reference[reference < cascade.constants.least_by_rule].max(initial=least)
        self.threshold = float(np.clip(conformal.threshold(reference, settings.false_flag_rate), least, strictest))

    def arrays(self) -> NamedArrays:
        """The held-out scores, the feature graph, the codebooks and the three networks' weights."""
        cascade = self.cascade
        own = {"reference": self.reference, "cutoffs": self.sets.cutoffs, "graph": cascade.dquag.neighbours.numpy()}
        own |= weights_of(cascade.prefilter, _PREFILTER) if cascade.prefilter else {}
        return own | cascade.encoder.arrays() | weights_of(cascade.dquag, "dquag") | weights_of(cascade.cdc, "cdc")

    @classmethod
    def restore(cls, framer: Framer, settings: HybridSettings, arrays: NamedArrays, device: torch.device) -> Hybrid:
        """The method whose `settings` and `arrays` these are."""
        encoder = Encoder.restore(
            framer.columns, settings.nodes, settings.relations, arrays, settings.feature_constants
        )
        constants = settings.cascade_constants
        graph = torch.tensor(arrays["graph"])
        dquag = load_weights(DQuaG(encoder.sizes, graph, constants.logit_offset), "dquag", arrays)
        cdc = load_weights(CDC(encoder.sizes), "cdc", arrays)
        prefilter = None
        if f"{_PREFILTER}.bar" in arrays:
            prefilter = load_weights(Prefilter(encoder.sizes, graph, constants.logit_offset), _PREFILTER, arrays)
        cascade = Cascade(encoder, constants, dquag, cdc, device, prefilter)
        return cls(framer, settings, cascade, PredictionSets(encoder, arrays["cutoffs"]), arrays["reference"])

    def describe(self, whole: bool) -> list[str]:
        """The rows left out, the relations, the repairs held back and the sizes of the prediction sets."""
        settings = self.settings
        return [
            *describe_left_out(settings.left_out, whole),
            *describe_relations(settings.relations, settings.witnesses, self.framer.columns, whole),
            *describe_held_back(settings.held_back, whole),
            *describe_sizes(self.settings.set_sizes.items(), whole),
        ]

    @property
    def relations(self) -> Sequence[Relation]:
        """Those that training found."""
        return self.settings.relations

    def scores(self, frame: Frame, trained_on: bool = False) -> Iterator[Scores]:
        """The cascade's."""
        return self.cascade.scores(frame, trained_on)

    def edges(self) -> list[tuple[str, str]]:
        """Each column with its neighbours in DQuaG's graph."""
        names = [self.framer.columns[node.column].name for node in self.settings.nodes]
        neighbours = self.cascade.dquag.neighbours.tolist()
        return named_pairs(names, ((one, other) for one, others in enumerate(neighbours) for other in others))

    def assess(self, arrays: list[pa.Array], frame: Frame, policy: list[RepairMode]) -> Assessment:
        """Score the rows, diagnose the flagged cells, and decide their repairs."""

        def examine(rows: Frame, origins: np.ndarray) -> FlaggedCells:
            if rows is not frame:
                self.framer.reconsider_misplaced(arrays, origins, rows)
            return self._examine(arrays, rows, origins)

        return repair_to_fixpoint(self.framer.columns, frame, examine, policy)

    def _examine(self, arrays: list[pa.Array], frame: Frame, origins: np.ndarray) -> FlaggedCells:
        """`origins` says which row of `arrays` each of the frame's is."""
        flagged_cells: FlaggedCells = {}
        for scores in self.cascade.scores(frame, above=self.threshold):
            flagged_cells |= self._flagged_cells(arrays, frame, origins, scores)
        return flagged_cells

    def _flagged_cells(self, arrays: list[pa.Array], frame: Frame, origins: np.ndarray, scores: Scores) -> FlaggedCells:
        encoder = self.cascade.encoder
        rows = scores.suspects
        cell_scores = scores.cells
        flagged = cell_scores > self.threshold - self.cascade.constants.least_threshold
        flagged[cell_scores.argmax(0), np.arange(len(rows))] = True
        unreported = _keep_the_worst(flagged, cell_scores)
        suspects = Suspects(
            self.framer,
            encoder.relations,
            arrays,
            origins[rows],
            frame.take(rows),
            scores.statuses,
            encoder,
            cell_scores,
            flagged,
            Likelihood(encoder, scores.chances),
            hopeless=unreported > 0,
        )
        diagnoses = diagnose(suspects, self.cascade)
        grade(suspects, diagnoses, self.cascade, self.settings.witnesses, self.settings.held_back)
        p_values = conformal.p_values(self.reference, cell_scores - cell_scores.max(0) + scores.rows)
        expected = self._expected(suspects)
        found = _described(suspects, diagnoses, p_values, expected)
        for row in np.flatnonzero(unreported).tolist():
            cells = found[suspects.origins.item(row)]
            last = cells[max(cells)]
            explanation = f"{last.finding.explanation}; {unreported[row]:,} more cells of this record are flagged too"
            last.finding = msgspec.structs.replace(last.finding, explanation=explanation)
        return found

    def _expected(self, suspects: Suspects) -> dict[tuple[int, int], Expected]:
        """The prediction set of each flagged cell, by column and row."""
        expected: dict[tuple[int, int], Expected] = {}
        node_of = self.cascade.encoder.node_of
        for column in node_of.keys() & np.flatnonzero(suspects.flagged.any(1)).tolist():
            rows = np.flatnonzero(suspects.flagged[column])
            sets = self.sets.expected(node_of[column], suspects.likelihood.of_tokens(node_of[column]).take(rows, 1))
            expected |= zip([(column, row) for row in rows.tolist()], sets)
        return expected


def _described(
    suspects: Suspects, diagnoses: Diagnoses, p_values: np.ndarray, expected: dict[tuple[int, int], Expected]
) -> FlaggedCells:
    """Each diagnosis as a finding for people, and as a repair for the formats."""
    found: FlaggedCells = {}
    columns = suspects.encoder.columns
    origins = suspects.origins.tolist()
    for (at, row), diagnosis in diagnoses.items():
        column = columns[at]
        p_value = p_values.item(at, row)
        observed = suspects.text(at, row)
        if (partner := diagnosis.partner) is None:
            repair = repair_to(column, diagnosis.text or value_of(column, diagnosis.value, observed))
        else:
            repair = _half_of_swap(suspects, at, partner, row, diagnosis.value)
            p_value = min(p_value, p_values.item(partner, row))
        finding = Finding(
            column.name,
            repair.path,
            diagnosis.reason,
            explain(Subject(suspects, at, row, diagnosis, repair.text)),
            observed,
            repair.text,
            p_value,
            *expected.get((at, row), (None, None)),
        )
        found.setdefault(origins[row], {})[at] = FlaggedCell(finding, repair, diagnosis)
    return found


def _half_of_swap(suspects: Suspects, at: int, other: int, row: int, held: float | None) -> Repair:
    """The other cell is moved as it is, unless the two columns are written in different forms."""
    column = suspects.framer.columns[at]
    partner = suspects.framer.columns[other]
    text = suspects.text(other, row)
    repair = repair_to(column, text if column.role is Role.TIME else value_of(column, held, suspects.text(at, row)))
    copies = column.form == partner.form
    return msgspec.structs.replace(
        repair, text=text if copies else repair.text, swap_with=FieldPath(partner.name), copies=copies
    )


def _keep_the_worst(flagged: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Unflags all but each row's `MOST_FINDINGS` worst cells, and says how many that were."""
    unreported = np.maximum(flagged.sum(0) - MOST_FINDINGS, 0)
    rows = np.flatnonzero(unreported)
    flagged[np.argsort(-scores[:, rows], axis=0, kind="stable")[MOST_FINDINGS:], rows] = False
    return np.asarray(unreported)
