"""The README's examples, in order. Its first two commands are the demo, which has its own test, and this suite."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.helpers import ROOT
from tests.processes import fetch


def test_the_examples_run_as_written(kafka, start_process, tmp_path, monkeypatch):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[2:]
    assert [kind for kind, _ in blocks] == ["sh", "sh", "python"]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for name in ("DQWATCH_PORT", "DQWATCH_METRICS_PORT"):
        monkeypatch.setenv(name, "0")
    for line in blocks[0][1].splitlines():
        assert subprocess.run(line, shell=True).returncode == ("exits with 1" in line), line
    assert all("100 times the true" in (tmp_path / name).read_text() for name in ("report.html", "findings.csv"))

    topic, body = kafka.new_topic(), (tmp_path / "new.jsonl").read_bytes().splitlines()[0]
    kafka.send(topic, [body])
    lines = blocks[1][1].replace("localhost:9092", kafka.brokers).replace("--topic orders", f"--topic {topic}")
    _, sidecar = (start_process(*shlex.split(line, comments=True)) for line in lines.splitlines())
    assert kafka.reader(f"{topic}.repaired").wait_for(1)[0].value() == body
    assert fetch(f"{sidecar.address}/v1/check", body, {"Content-Type": "application/json"})[0] == 200

    printed = subprocess.check_output([sys.executable, "-c", blocks[2][1]], text=True)
    assert "100 times the true" in printed
