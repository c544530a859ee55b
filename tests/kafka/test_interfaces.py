import json
from collections import Counter

import pandas as pd
import pyarrow as pa

import dqwatch as api
from dqwatch.monitor.demo.orders import in_cents, mistyped
from tests.helpers import COMMAND, dqwatch, encode, some_orders, times_swapped
from tests.kafka.harness.client import keyed
from tests.kafka.test_faust import start_worker
from tests.processes import eventually, fetch

SPOILERS = [in_cents, mistyped, times_swapped, lambda o: o | {"product": "sofa"}, lambda o: o | {"subtotal": None}]


def verdicts(rows_and_findings):
    fields = ("column", "reason", "suggested", "p_value", "applied", "expected")
    return [(row, *(finding[name] for name in fields)) for row, finding in rows_and_findings]


def test_run_faust_serve_check_and_the_api_agree(kafka, start_monitor, start_process, model_path, tmp_path):
    records = [SPOILERS[at // 7 % 5](o) if at % 7 == 0 else o for at, o in enumerate(some_orders(2000))]
    bodies = [*map(encode, records)]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(bodies))
    dqwatch("check", model_path, "in.jsonl", "--findings", "f.jsonl", "--repaired", "r.jsonl", cwd=tmp_path)
    findings, repaired = ([*map(json.loads, (tmp_path / f"{n}.jsonl").read_text().splitlines())] for n in "fr")
    expected, model = verdicts((finding["row"], finding) for finding in findings), api.load(model_path)
    assert len({finding["reason"] for finding in findings}) >= 5
    assert {finding["model"] for finding in findings} == {model.id}

    result = model.check(pa.Table.from_pylist(records))
    assert verdicts((finding["row"], finding) for finding in result.findings.to_pylist()) == expected
    assert result.repaired.to_pylist() == repaired
    in_pandas = model.check(pd.DataFrame(records))
    assert (in_pandas.statuses, in_pandas.repaired.equals(pd.DataFrame(repaired))) == (result.statuses, True)

    sidecar = start_process(*COMMAND, "serve", model_path, "--port", 0)
    answer = json.loads(fetch(f"{sidecar.address}/v1/check", encode(records), {"Content-Type": "application/json"})[1])
    assert verdicts((row, f) for row, one in enumerate(answer["results"]) for f in one["findings"]) == expected
    assert [(one["status"], one["record"]) for one in answer["results"]] == [*zip(result.statuses, repaired)]

    monitors = [sidecar]
    for start in (lambda t: start_monitor(kafka, t), lambda t: start_worker(start_process, kafka, t, model_path)):
        topic = kafka.new_topic(2)
        sent = [message | {"headers": [("a", b"\xff"), ("a", None)]} for message in keyed([*bodies, None], 2)]
        kafka.send(topic, sent)
        monitors.append(start(topic))
        out, source = (
            sorted(kafka.reader(t).wait_for(2001), key=lambda m: int(m.key())) for t in (f"{topic}.repaired", topic)
        )
        found = (json.loads(dict(message.headers()).get("dq-findings", "[]")) for message in out)
        assert verdicts((row, finding) for row, own in enumerate(found) for finding in own) == expected
        assert [message.value() and json.loads(message.value()) for message in out] == [*repaired, None]
        assert [(m.partition(), m.timestamp(), m.headers()[:2]) for m in out] == [
            (m.partition(), m.timestamp(), m.headers()) for m in source
        ]
        assert dict(out[0].headers())["dq-model"].decode() == answer["model"] == model.id
    for monitor in monitors:
        for status, count in Counter(result.statuses).items():
            eventually(lambda: monitor.metric("dqwatch_records_total", status=status) == count)  # noqa: B023
