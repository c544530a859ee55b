"""Print provisioning/alerting/dqwatch.yml, made from the alert rules for Prometheus."""

import re
from pathlib import Path

import yaml

RULES = Path(__file__).parent.parent / "prometheus/rules.yml"
HEADING = "# Written by alerts_from_rules.py. Use these or the alerts of Prometheus, as both would notify twice.\n"


def grafana_rule(rule: dict) -> dict:
    # Prometheus fires for each series that a query returns. Grafana needs a value above 0.
    model = {"refId": "A", "expr": f"0 * ({rule['expr']}) + 1", "instant": True}
    above_zero = {"evaluator": {"type": "gt", "params": [0]}}
    threshold = {"refId": "B", "type": "threshold", "expression": "A", "conditions": [above_zero]}
    annotations = {name: text for name, text in rule["annotations"].items() if "$value" not in text}
    return {
        "uid": re.sub(r"(?<!^)(?=[A-Z])", "-", rule["alert"]).lower(),
        "title": rule["alert"],
        "condition": "B",
        "for": rule.get("for", "0s"),
        **({"keepFiringFor": rule["keep_firing_for"]} if "keep_firing_for" in rule else {}),
        "noDataState": "OK",
        # One rule is enough to say that Prometheus does not answer.
        "execErrState": "Alerting" if rule["alert"] == "DqwatchDown" else "OK",
        **({"labels": rule["labels"]} if "labels" in rule else {}),
        # Grafana prints "[no value]" for a label that is absent, unless it is read with `index`.
        "annotations": {
            name: re.sub(r"\$labels\.(\w+)", r'(index $labels "\1")', text) for name, text in annotations.items()
        },
        "data": [
            {"refId": "A", "datasourceUid": "prometheus", "relativeTimeRange": {"from": 600, "to": 0}, "model": model},
            {"refId": "B", "datasourceUid": "__expr__", "relativeTimeRange": {"from": 0, "to": 0}, "model": threshold},
        ],
    }


if __name__ == "__main__":
    alerts = [
        rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"] if "alert" in rule
    ]
    group = {
        "orgId": 1,
        "name": "dqwatch",
        "folder": "dqwatch",
        "interval": "10s",
        "rules": [*map(grafana_rule, alerts)],
    }
    print(HEADING + yaml.safe_dump({"apiVersion": 1, "groups": [group]}, sort_keys=False, width=120), end="")
