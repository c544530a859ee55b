"""The default method: DQuaG and CDC blended, calibrated on the row, with repairs that undo a cause."""

from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import torch

from dqwatch.models.data.cells import text_of
from dqwatch.models.data.findings import Finding
from dqwatch.models.data.frame import Frame, Framer
from dqwatch.models.data.repairs import RepairMode, value_of
from dqwatch.models.detection import conformal
from dqwatch.models.detection.cascade import BY_RULE, LEAST_THRESHOLD, Scorer, Scores
from dqwatch.models.detection.likelihood import Beliefs
from dqwatch.models.detection.prediction_sets import Expected, PredictionSets, describe_sizes
from dqwatch.models.detection.suspects import Suspects
from dqwatch.models.features.encoding import Encoder
from dqwatch.models.features.graph import named_pairs
from dqwatch.models.features.nodes import Node
from dqwatch.models.fit.outliers import LeftOut
from dqwatch.models.methods.description import describe_left_out, describe_relations, describe_restraints
from dqwatch.models.nn.cdc import CDC
from dqwatch.models.nn.dquag import DQuaG
from dqwatch.models.nn.prefilter import Screen
from dqwatch.models.nn.weights import Arrays, load_weights, weights_of
from dqwatch.models.profiling.relations import Relation
from dqwatch.models.repair.certainty import Restraint, grade
from dqwatch.models.repair.diagnosis import diagnose
from dqwatch.models.repair.explanation import explain
from dqwatch.models.repair.fixpoint import Case, Cases, settle
from dqwatch.models.repair.witnesses import Witness

MOST_FINDINGS = 32  # of one record; the search for causes costs as much as flagged cells times columns


class JudgeSettings(msgspec.Struct, frozen=True, tag="default", tag_field="method"):
    nodes: tuple[Node, ...]
    relations: tuple[Relation, ...]
    false_flag_rate: float
    set_sizes: dict[str, float] = {}  # each column's mean relative prediction set, on held-out rows
    witnesses: tuple[Witness, ...] = ()
    restraints: tuple[Restraint, ...] = ()
    left_out: tuple[LeftOut, ...] = ()


class Judge:
    def __init__(
        self, framer: Framer, settings: JudgeSettings, scorer: Scorer, sets: PredictionSets, reference: np.ndarray
    ) -> None:
        """`reference` holds the sorted scores of held-out clean rows."""
        self.framer, self.settings, self.scorer, self.sets, self.reference = framer, settings, scorer, sets, reference
        self.rows_at_once, self.device = scorer.rows_at_once, scorer.device
        # Rules always apply. Where new values alone use up the rate, the networks get their strictest threshold.
        strictest = reference[reference < BY_RULE].max(initial=LEAST_THRESHOLD)
        self.threshold = float(
            np.clip(conformal.threshold(reference, settings.false_flag_rate), LEAST_THRESHOLD, strictest)
        )

    def arrays(self) -> Arrays:
        scorer = self.scorer
        own = {"reference": self.reference, "cutoffs": self.sets.cutoffs, "graph": scorer.dquag.neighbours.numpy()}
        own |= weights_of(scorer.screen, "screen") if scorer.screen else {}
        return own | scorer.encoder.arrays() | weights_of(scorer.dquag, "dquag") | weights_of(scorer.cdc, "cdc")

    @classmethod
    def restore(cls, framer: Framer, settings: JudgeSettings, arrays: Arrays, device: torch.device) -> "Judge":
        encoder = Encoder.restore(framer.columns, settings.nodes, settings.relations, arrays)
        dquag = load_weights(DQuaG(encoder.sizes, torch.tensor(arrays["graph"])), "dquag", arrays)
        screened = "screen.bar" in arrays
        screen = load_weights(Screen(encoder.sizes, dquag.neighbours), "screen", arrays) if screened else None
        scorer = Scorer(encoder, dquag, load_weights(CDC(encoder.sizes), "cdc", arrays), device, screen)
        return cls(framer, settings, scorer, PredictionSets(encoder, arrays["cutoffs"]), arrays["reference"])

    def describe(self, whole: bool) -> list[str]:
        settings = self.settings
        return [
            *describe_left_out(settings.left_out, whole),
            *describe_relations(settings.relations, settings.witnesses, self.framer.columns, whole),
            *describe_restraints(settings.restraints, whole),
            *describe_sizes(self.settings.set_sizes.items(), whole),
            f"Calibrated to flag at most {100 * self.settings.false_flag_rate:g}% of clean rows.",
        ]

    def edges(self) -> list[tuple[str, str]]:
        names = [self.framer.columns[node.column].name for node in self.settings.nodes]
        neighbours = self.scorer.dquag.neighbours.tolist()
        return named_pairs(names, ((one, other) for one, others in enumerate(neighbours) for other in others))

    def findings(self, arrays: list[pa.Array], frame: Frame, policy: list[RepairMode]) -> list[Finding]:
        return settle(self.framer.columns, frame, partial(self._examine, arrays), policy)

    def _examine(self, arrays: list[pa.Array], frame: Frame, origins: np.ndarray) -> Cases:
        """`origins` says which row of `arrays` each of the frame's is."""
        cases: Cases = {}
        for scores in self.scorer.scores(frame):
            cases |= self._cases(arrays, frame, origins, scores)
        return cases

    def _cases(self, arrays: list[pa.Array], frame: Frame, origins: np.ndarray, scores: Scores) -> Cases:
        encoder, kept = self.scorer.encoder, np.flatnonzero(scores.rows > self.threshold)
        if not len(kept):
            return {}
        rows, cells = scores.suspects[kept], scores.cells[:, kept]
        flagged = cells > self.threshold - LEAST_THRESHOLD
        flagged[cells.argmax(0), np.arange(len(rows))] = True
        unreported = _keep_the_worst(flagged, cells)
        origins = origins[rows]
        suspects = Suspects(
            self.framer,
            encoder,
            arrays,
            origins,
            frame.take(rows),
            cells,
            flagged,
            scores.statuses[:, kept],
            Beliefs(encoder, scores.chances, kept),
            hopeless=unreported > 0,
        )
        diagnoses = diagnose(suspects, self.scorer)
        grade(suspects, diagnoses, self.scorer, self.settings.witnesses, self.settings.restraints)
        p_values = conformal.p_values(self.reference, cells - cells.max(0) + scores.rows[kept])
        expected: dict[tuple[int, int], Expected] = {}
        for at, node in encoder.node_of.items():
            if own := np.flatnonzero(flagged[at]).tolist():
                expected |= zip(
                    [(at, row) for row in own], self.sets.expected(node, scores.chances[node][:, kept[own]])
                )

        cases: Cases = {}
        numbers, p_of = origins.tolist(), p_values.item
        for (at, row), diagnosis in diagnoses.items():
            column, partner = encoder.columns[at], diagnosis.partner
            value = diagnosis.text or (value_of(column, diagnosis.value) if partner is None else None)
            suggested = text_of(value) if partner is None else suspects.text(partner, row)
            finding = Finding(
                numbers[row],
                column.name,
                diagnosis.reason,
                explain(suspects, at, row, diagnosis, suggested),
                suspects.text(at, row),
                suggested,
                p_of(at, row) if partner is None else min(p_of(at, row), p_of(partner, row)),
                False,
                *expected.get((at, row), (None, None)),
                value=value,
                swap_with=None if partner is None else encoder.columns[partner].name,
            )
            cases.setdefault(finding.row, {})[at] = Case(finding, diagnosis)
        for row in np.flatnonzero(unreported).tolist():
            last = cases[numbers[row]][int(np.flatnonzero(flagged[:, row])[-1])]
            last.finding.explanation += f"; {unreported[row]:,} more cells of this record are flagged too"
        return cases


def _keep_the_worst(flagged: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Unflags all but each row's `MOST_FINDINGS` worst cells, and says how many that were."""
    unreported = np.maximum(flagged.sum(0) - MOST_FINDINGS, 0)
    rows = np.flatnonzero(unreported)
    flagged[np.argsort(-scores[:, rows], axis=0, kind="stable")[MOST_FINDINGS:], rows] = False
    return np.asarray(unreported)
