"""One stream's way from messages to windows, through a model that may change. Kafka, Faust and HTTP all use it."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from dqwatch.models.errors import InputError, OutsideError
from dqwatch.models.model import TrainedModel
from dqwatch.monitor.core.memory.stream_memory import StreamMemory
from dqwatch.monitor.core.router import Arrivals, Routed, Router
from dqwatch.monitor.core.segments import Segmenter
from dqwatch.monitor.core.windower import Windower
from dqwatch.monitor.core.windows import Window
from dqwatch.monitor.formats.codec import Codec
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.wire_format import RegistryCodec
from dqwatch.monitor.incidents.events import AlertEvent
from dqwatch.monitor.incidents.tracker import Tracker
from dqwatch.monitor.runtime.metrics import Metrics
from dqwatch.monitor.runtime.reload import ModelFile
from dqwatch.monitor.settings import Settings

# A new model is first tried on recent records. Set by hand, so that the trial holds 10 MB at most, and refuses only a
# model that is plainly of other records.
_TRIAL_RECORDS = 200
_TRIAL_RECORD_BYTES = 50_000  # larger records are left out
_LEAST_TRIAL = 20  # records; with fewer, any model that runs is taken
_WORSE_BY = 0.5  # of the trial's records, flagged by a new model beyond those that the old one flags
_log = logging.getLogger("dqwatch")


@dataclass
class Step:
    """What came of one call of `Processor.step`."""

    routed: Routed | None  # None if there were no messages
    windows: list[Window]  # those that it closed


class Processor:
    """Routes a stream's messages and counts them into windows. The caller publishes, and feeds the tracker.

    Given a `ModelFile`, it takes up a new model whenever the file changes.
    """

    def __init__(self, model: TrainedModel | ModelFile, stream: str, settings: Settings, codec: Codec = JSON) -> None:
        self.stream = stream
        self.settings = settings
        self._codec = codec
        self.reads_schema_ids = isinstance(codec, RegistryCodec)
        self.metrics = Metrics(settings.segment)
        self._file = model if isinstance(model, ModelFile) else None
        self._segments = Segmenter(settings.segment) if settings.segment else None
        self._recent: deque[bytes] = deque(maxlen=_TRIAL_RECORDS)
        # It may raise, to keep out a new model that the outputs are not ready for.
        self.prepare_for: Callable[[TrainedModel], object] = lambda model: None
        self._use(self._router_for(model.load() if isinstance(model, ModelFile) else model))

    @property
    def model(self) -> TrainedModel:
        """The model in use, which any `step` may replace."""
        return self._router.model

    @property
    def memory(self) -> StreamMemory:
        """What the model in use remembers of ids and keys."""
        return self._router.memory

    def _router_for(self, model: TrainedModel) -> Router:
        return Router(model, self.settings, self._codec, self.metrics.timing)

    def _use(self, router: Router) -> None:
        self._router = router
        self.metrics.show_model(router.model)
        self._windows = Windower(self.model, self.settings, self.memory)

    def forget(self, partitions: int = 1) -> None:
        """Drops the open window and all memory, where records are to be read again from so many partitions."""
        self.memory.keep_only(())
        self.memory.partitions = partitions
        self._windows = Windower(self.model, self.settings, self.memory)

    def keep_only(self, partitions: Collection[int]) -> None:
        """Forget the partitions that have gone to another instance."""
        self.memory.keep_only(partitions)
        self._windows.tally.keep_only(partitions)

    def new_tracker(self, on_kafka: bool = True) -> Tracker:
        """A tracker with this stream's model and settings, and no incidents yet. Only on Kafka does it see all."""
        return Tracker.of(self.model, self.stream, self.settings, sees_all=on_kafka, on_kafka=on_kafka)

    def step(self, arrivals: Arrivals, now: float, closing: bool = False) -> Step:
        """Take up a changed model, route the messages, and close the windows that are due.

        To be called when there are no messages too, so that windows close on time. `closing` closes the open one too.
        """
        self._windows.tally.hear(arrivals.origins.partitions, arrivals.caught_up, now)
        step = Step(None, self._windows.expire(now))
        if self._file and self._file.has_changed(now) and (router := self._successor(self._file)):
            step.windows += self._windows.close(now)
            router.memory.take_over(self.memory)
            self._use(router)
        if values := arrivals.values:
            step.routed = self._router.route(arrivals)
            step.windows += self._add_to_windows(step.routed, arrivals, now)
            latest = islice(reversed(values), _TRIAL_RECORDS)
            self._recent.extend(body for body in latest if body and len(body) < _TRIAL_RECORD_BYTES)
        step.windows += self._windows.close(now) if closing or self._windows.must_not_be_lost else []
        return step

    def _add_to_windows(self, routed: Routed, arrivals: Arrivals, now: float) -> list[Window]:
        segments = self._segments.of(routed.verdicts.batch) if self._segments else None
        return self._windows.add(routed.verdicts, arrivals.origins, now, segments)

    def count(self, step: Step, events: Sequence[AlertEvent], now: float) -> None:
        """Add a step to the metrics, and log the events. To be called once the step's outputs are safe."""
        if step.routed:
            self.metrics.count_records(step.routed, now)
        self.metrics.count_windows(step.windows)
        for kind in self.memory.signatures if step.windows else ():
            self.metrics.remembered.labels(kind).set(self.memory.entries(kind))
        for event in events:
            _log.warning("incident %s %s: %s", event.incident, event.status, event.cause)

    def _successor(self, file: ModelFile) -> Router | None:
        try:
            router = self._router_for(file.load())
            self._try_out(router)
            self.prepare_for(router.model)
        except Exception as error:  # whatever is wrong with the new model, the stream goes on
            reason = error if isinstance(error, InputError | OutsideError | OSError) else type(error).__name__
            _log.error("keeping model %s, as a changed file is bad: %s", self.model.id, reason)
            self.metrics.reject_model()
            return None
        _log.info("model %s takes the place of %s", router.model.id, self.model.id)
        return router

    def _try_out(self, router: Router) -> None:
        """Refuse a model of other records, which would flag them all, and might repair some.

        The same model with an acceptance taken back is meant to flag them.
        """
        if router.model.provenance == self.model.provenance and router.model.accepted != self.model.accepted:
            return
        bodies = [*self._recent]
        new, old = (len(one.judge(bodies).errors()) for one in (router, self._router))
        if len(bodies) >= _LEAST_TRIAL and new - old > _WORSE_BY * len(bodies):
            raise InputError(f"it flags {new} of the last {len(bodies)} records, and the model in use {old}")
