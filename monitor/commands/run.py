"""`dqwatch run`."""

import logging
from collections.abc import Callable
from threading import Event

from dqwatch.monitor.kafka.client.cluster import Cluster
from dqwatch.monitor.kafka.job import Job
from dqwatch.monitor.kafka.many.folder_watch import FolderWatch, TopicOptions
from dqwatch.monitor.kafka.many.model_folder import ModelFolder
from dqwatch.monitor.kafka.supervisor import supervise
from dqwatch.monitor.runtime.http_server import Health, routes_of_streams, serving, status_routes


def _log_address(address: str) -> None:
    logging.getLogger("dqwatch").info("metrics at %s/metrics", address)


def run_folder(cluster: Cluster, folder: ModelFolder, options: TopicOptions, host: str, port: int, stop: Event) -> None:
    """Watch each topic that has a model in the folder until `stop` is set. Raises if no broker answers at the start."""
    watch = FolderWatch(folder, options)
    with serving(routes_of_streams(watch.metrics, watch.health), host, port) as address:
        cluster.metadata(cluster.admin(), None)
        _log_address(address)
        if not folder.topics():
            logging.getLogger("dqwatch").warning("waiting for models, as %s has none to watch yet", folder.path)
        watch.run(stop)


def run(job: Job, host: str, port: int, stop: Event, announce: Callable[[str], object] = _log_address) -> None:
    """Run the job and serve its metrics until `stop` is set. `announce` gets the server's URL at the start."""
    # Only a topic that is alone is quick enough to gain by this. In a folder, each would hold up the others' start.
    job.processor.model.warm_up()
    health = Health()
    with serving(status_routes(job.processor, health), host, port) as address:
        supervise(job, health, stop, lambda: announce(address))
