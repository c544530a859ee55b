"""How late a stream's records usually are."""

import msgspec
import numpy as np

from dqwatch.models.stream.clock import MINUTE, EventClock
from dqwatch.models.stream.rates import UsualShare, share_by_stretch

# These are set by hand.
_LEAST_LIMIT = 10 * MINUTE  # a record that is less late than this is never late
_MARGIN = 3  # times the delay that nearly all of training's records kept to
_NEARLY_ALL = 0.99


class Lateness(msgspec.Struct, frozen=True):
    """A record is late if it is more than `limit` seconds behind."""

    limit: float
    allowance: float  # the seconds that nearly all records keep to, for which a count by event time waits
    share: UsualShare
    by_message: bool  # behind its own message's timestamp; otherwise behind the newer records of its partition

    def late(self, times: np.ndarray, produced: np.ndarray, clocks: np.ndarray) -> np.ndarray:
        """A mask of the late records, from their event times, their messages' times and their partitions' clocks."""
        return np.asarray((produced if self.by_message else clocks) - times > self.limit)


def learn_lateness(times: np.ndarray, produced: np.ndarray | None, partitions: np.ndarray) -> Lateness:
    """`produced` has the messages' own times, where those are known and are not the event times themselves."""
    arrivals = np.zeros(len(times)) if produced is None else produced
    for partition in np.unique(partitions) if produced is None else ():
        own = partitions == partition
        arrivals[own] = EventClock().advance(times[own])
    delays = arrivals - times
    known = ~np.isnan(delays)
    allowance = max(float(np.quantile(delays[known], _NEARLY_ALL)), 0.0)
    limit = max(_MARGIN * allowance, _LEAST_LIMIT)
    return Lateness(limit, allowance, share_by_stretch(delays > limit, known), produced is not None)
