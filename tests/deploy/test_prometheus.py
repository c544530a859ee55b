"""The shipped rules and dashboard, against a real Prometheus that scrapes the demo."""

import json
import subprocess
from urllib.parse import urlencode

import yaml

from tests.helpers import COMMAND, ROOT, tool
from tests.processes import eventually, fetch, free_port

PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"


def promtool(*words, **options):
    done = subprocess.run([tool("promtool"), *words], capture_output=True, text=True, cwd=PROMETHEUS, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_pass_their_unit_tests():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules.test.yml", "rules.days.test.yml")


def test_the_demos_incident_fires_and_clears_and_every_panel_has_data(start_process, tmp_path):
    demo_port, address = free_port(), f"127.0.0.1:{free_port()}"
    settings = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    settings |= {"global": dict.fromkeys(settings["global"], "500ms"), "rule_files": [str(PROMETHEUS / "rules.yml")]}
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{demo_port}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    start_process(tool("prometheus"), *flags).logged("ready to receive web requests")
    start_process(*COMMAND, "demo", "--keep-going", "--metrics-port", demo_port)

    def query(expression):
        status, text = fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, (expression, text)
        return json.loads(text)["data"]["result"]

    (alert,) = eventually(lambda: query('ALERTS{alertstate="firing"}'), 240)
    assert {"alertname": "DqwatchIncident", "columns": "total", "segment": "DE"}.items() <= alert["metric"].items()
    (group,) = yaml.safe_load((GRAFANA / "provisioning/alerting/dqwatch.yml").read_text())["groups"]
    firing = {rule["title"]: query(rule["data"][0]["model"]["expr"]) for rule in group["rules"]}
    assert [(title, found[0]["value"][1]) for title, found in firing.items() if found] == [("DqwatchIncident", "1")]
    promtool("check", "metrics", input=fetch(f"http://127.0.0.1:{demo_port}/metrics")[1])

    eventually(lambda: not query(f'ALERTS{{incident="{alert["metric"]["incident"]}"}}'), 180, pause=0.5)
    for panel in json.loads((GRAFANA / "dashboards/dqwatch.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$job", "dqwatch").replace("$__rate_interval", "20s")
            found = query(expression if target.get("instant") else f"({expression})[5m:1s]")
            values = [value for series in found for _, value in series.get("values") or [series["value"]]]
            assert set(values) - {"NaN"}, panel["title"]
    assert len(query('{__name__=~"job.*:dqwatch_.*", segment=~"|DE"}')) == 4
