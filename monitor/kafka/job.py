"""What to watch on which cluster, and where the results go."""

from dataclasses import dataclass

from dqwatch.monitor.kafka.client.cluster import Cluster
from dqwatch.monitor.kafka.topics import Topics
from dqwatch.monitor.runtime.processor import Processor


@dataclass(frozen=True)
class Job:
    """All that `dqwatch run` is given. It outlasts the clients, which are made anew after each failure."""

    cluster: Cluster
    topics: Topics
    group: str
    processor: Processor
    exactly_once: bool = True
    observe_only: bool = False  # write alerts and state, but no records
    allowed_settings: tuple[str, ...] = ()  # in which the outputs may fall short of the source
    take_over: bool = False  # the repaired topic, from the group that wrote to it
