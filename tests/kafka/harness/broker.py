"""A real Apache Kafka broker on loopback, run from its Maven artifacts."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

from tests.processes import free_port

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "ZHF3YXRjaC10ZXN0LWlkMQ"


def missing_tools():
    """Why Kafka cannot be started here, or None."""
    if absent := [tool for tool in ("java", "mvn") if not shutil.which(tool)]:
        return f"real Kafka needs Java 17 and Maven, and {' and '.join(absent)} is not on PATH"
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return None if version and int(version[1]) >= 17 else "real Kafka needs Java 17 or later"


def jars(pom=POM):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dqwatch-tests"
    folder = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        command = ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(command, check=True)
        (folder / "complete").touch()
    return folder


class Broker:
    def __init__(self, folder, settings=(), joining=None):
        """It is its own cluster, or a second broker in that of `joining`."""
        self.folder, self.port = folder, free_port()
        self.controller = controller = joining.controller if joining else free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", f"{jars()}/*"]
        settings = dict(settings)
        listeners = ",".join([f"PLAINTEXT://{self.address}", *settings.pop("more.listeners", ())])
        listeners += "" if joining else f",CONTROLLER://127.0.0.1:{controller}"
        self.properties = folder / "server.properties"
        properties = {
            "process.roles": "broker" if joining else "broker,controller",
            "node.id": 2 if joining else 1,
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")),
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "log.cleaner.backoff.ms": 500,
            **settings,
        }
        self.properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        formatting = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self.properties]
        subprocess.run(
            [*self.java, *formatting, *["--standalone"] * (not joining)], check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen([*self.java, "kafka.Kafka", self.properties], stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
