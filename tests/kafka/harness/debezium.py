"""Real PostgreSQL on loopback, and Kafka Connect running Debezium's connector at its default settings."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.helpers import require
from tests.kafka.harness.broker import jars
from tests.processes import Process, eventually, free_port

POM = Path(__file__).with_name("connect.pom.xml")


def postgres_folder():
    """Debian keeps the server's programs off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    require(not found[0] and "PostgreSQL's initdb is not installed")
    return Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, programs, port):
        self.programs, self.port = programs, port

    def run(self, sql):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "dq", "postgres"]
        command = [self.programs / "psql", "-qXAt", "-v", "ON_ERROR_STOP=1", *address]
        return subprocess.run(command, input=sql, text=True, stdout=subprocess.PIPE, check=True).stdout


@contextmanager
def postgres():
    programs, port = postgres_folder(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        owner = {"cwd": folder}
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(folder, "postgres")
            owner["user"] = "postgres"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "dq", "-A", "trust", "-N"], check=True, **quiet, **owner
        )
        settings = [f"port={port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical"]
        options = (f"--{setting}" for setting in (*settings, "fsync=off"))
        with subprocess.Popen([programs / "postgres", "-D", "data", *options], **quiet, **owner) as server:
            try:
                ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                eventually(lambda: subprocess.run(ready).returncode == 0)
                yield Postgres(programs, port)
            finally:
                server.send_signal(signal.SIGINT)


@contextmanager
def debezium(folder, brokers, database, prefix):
    """The table `t` goes to the topic PREFIX.public.t, which must exist."""
    converter = "org.apache.kafka.connect.json.JsonConverter"
    files = {
        "worker.properties": {
            "bootstrap.servers": brokers,
            "key.converter": converter,
            "value.converter": converter,
            "offset.storage.file.filename": "offsets",
            "plugin.discovery": "service_load",
            "listeners": f"http://127.0.0.1:{free_port()}",
        },
        "connector.properties": {
            "name": prefix,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": "dq",
            "database.password": "unused",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "topic.prefix": prefix,
        },
    }
    for name, settings in files.items():
        (folder / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", f"{jars(POM)}/*"]
    worker = Process(folder, [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files])
    try:
        worker.logged("Processing messages")
        yield
    finally:
        worker.end()
