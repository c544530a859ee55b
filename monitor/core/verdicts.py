"""The core that every interface shares: a batch of records in, verdicts out. No I/O and no clock."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from dqwatch.models.data.findings import Finding
from dqwatch.models.data.repairs import RepairPolicy
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.formats.batch import Batch


class Status(StrEnum):
    CLEAN = "clean"
    FLAGGED = "flagged"
    REPAIRED = "repaired"
    UNREADABLE = "unreadable"
    TOMBSTONE = "tombstone"


@dataclass
class Verdicts:
    """Everything is by position among the batch's records."""

    batch: Batch
    buckets: np.ndarray  # [column, position]
    findings: dict[int, list[Finding]] = field(default_factory=dict)

    def status(self, position: int) -> Status:
        if position in self.findings:
            return Status.REPAIRED if any(finding.applied for finding in self.findings[position]) else Status.FLAGGED
        return Status.UNREADABLE if position in self.batch.unreadable else Status.CLEAN

    def errors(self) -> list[int]:
        return sorted([*self.findings, *self.batch.unreadable])

    def counts(self) -> dict[Status, int]:
        statuses = [self.status(position) for position in self.errors()]
        counts = {status: statuses.count(status) for status in (Status.FLAGGED, Status.REPAIRED, Status.UNREADABLE)}
        return {Status.CLEAN: len(self.batch) - len(statuses), **counts, Status.TOMBSTONE: len(self.batch.passed)}


def judge(model: TrainedModel, batch: Batch, repair: RepairPolicy) -> Verdicts:
    hidden = {name: mask for name, mask in batch.hidden.items() if name in model.names}
    report, positions = model.check(batch.table, repair, hidden), batch.positions()
    verdicts = Verdicts(batch, report.buckets)
    if batch.unreadable:
        verdicts.buckets = np.zeros((len(model.columns), len(batch)), np.uint8)
        verdicts.buckets[:, positions] = report.buckets
    for finding in report.findings:
        finding.row = positions[finding.row]
        finding.applied &= finding.row not in batch.foreign
        verdicts.findings.setdefault(finding.row, []).append(finding)
    return verdicts
