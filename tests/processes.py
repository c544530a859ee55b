"""Start a long-running command, and observe it from outside."""

import os
import re
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid

from prometheus_client.parser import text_string_to_metric_families


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=90, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(pause)
    return result


def fetch(url, body=None, headers=None):
    """The status and the text."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Process:
    def __init__(self, folder, words, env=None):
        self.log = folder / f"process-{uuid.uuid4().hex[:8]}.log"
        env = os.environ | {name: str(value) for name, value in (env or {}).items()}
        with self.log.open("wb") as output:
            self.process = subprocess.Popen([*map(str, words)], stdout=output, stderr=output, env=env, cwd=folder)

    def logged(self, pattern):
        def search():
            alive, text = self.process.poll() is None, self.log.read_text()
            assert alive or re.search(pattern, text), text
            return re.search(pattern, text)

        return eventually(search)

    @property
    def address(self):
        return self.logged(r"(http://\S+)/metrics")[1]

    def get(self, path):
        return fetch(self.address + path)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(90)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def end(self):
        self.kill()
        print(self.log.name, self.log.read_text()[-3000:], sep="\n")  # shown where the test has failed
