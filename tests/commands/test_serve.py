import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import jsonschema
import pytest
from openapi_spec_validator import validate

from dqwatch.monitor.demo.orders import in_cents
from tests.helpers import COMMAND, assert_refused, dqwatch, encode
from tests.processes import Process, eventually, fetch

TOKEN = {"Authorization": "Bearer open-sesame"}


def post(server, body, kind="application/json", headers=TOKEN):
    status, text = fetch(f"{server.address}/v1/check", body, headers | {"Content-Type": kind})
    return status, json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def server(model_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "token").write_text("open-sesame\n")
    server = Process(
        folder, [*COMMAND, "serve", model_path, "--port", 0, "--token-file", "token", "--body-limit", 10**6]
    )
    try:
        yield server
        assert server.stop() == 0
        assert "sesame" not in server.log.read_text()
    finally:
        server.kill()


def test_an_object_an_array_and_lines_get_answers_as_described(server, good_orders):
    description, order = json.loads(server.get("/openapi.json")[1]), good_orders[0]
    validate(description)
    bodies = [encode(in_cents(order)), encode(order), b"7", encode(order | {"discount": float("nan"), "n": "NaN"})]
    for body, kind in (
        (b"[%s]" % b" , ".join(bodies), "application/json"),
        (b"\r\n".join(bodies), "application/x-ndjson"),
    ):
        status, answer = post(server, b"\xef\xbb\xbf" + body, kind)
        jsonschema.validate(answer, description | {"$ref": "#/components/schemas/Answer"})
        assert (status, [one["status"] for one in answer["results"][:3]]) == (200, ["repaired", "clean", "unreadable"])
        assert [one["record"] for one in answer["results"][:3]] == [order, order, None]
        assert answer["results"][3]["findings"][0]["reason"] == "wrong_type"
    assert post(server, encode(in_cents(order)))[1]["results"][0]["record"] == order
    assert post(server, b"[]")[1]["results"] == []


def test_numbers_come_back_as_they_were_written(server, good_orders):
    body = encode(in_cents(good_orders[0]))[:-1] + b', "big": 123456789012345678901234567890, "rate": 1.10}'
    text = fetch(f"{server.address}/v1/check", body, TOKEN | {"Content-Type": "application/json"})[1]
    assert '"big": 123456789012345678901234567890, "rate": 1.10}' in text


@pytest.mark.parametrize(
    ("body", "kind", "headers", "status", "cause"),
    [
        (b"{}", "application/json", {}, 401, "token"),
        (b"{}", "application/json", {"Authorization": "Bearer open-sésame"}, 401, "token"),
        (b"{}", "text/plain", TOKEN, 415, "application/json"),
        (b"[{}, ", "application/json", TOKEN, 400, "not one complete JSON array"),
        (b"[" * 200_000, "application/json", TOKEN, 400, "too deep"),
        (b" " * 1_000_001, "application/json", TOKEN, 413, "1,000,000 bytes"),
        ([b" " * 600_000] * 2, "application/json", TOKEN, 413, "1,000,000 bytes"),
        (b"{}\n" * 100_001, "application/jsonl", TOKEN, 413, "100,000 records"),
    ],
    ids=["no token", "wrong token", "type", "cut off", "deep", "large", "large in chunks", "many"],
)
def test_a_refusal_names_its_cause(server, body, kind, headers, status, cause):
    answer = post(server, body, kind, headers)
    assert (answer[0], cause in answer[1]["error"]) == (status, True)


def test_only_records_and_events_need_the_token_and_only_loopback_does_without(server, model_path):
    assert [server.get(path)[0] for path in ("/metrics", "/healthz", "/readyz", "/v1/events")] == [200, 200, 200, 401]
    assert server.address.startswith("http://127.0.0.1:")
    assert_refused(dqwatch("serve", model_path, "--host", "0.0.0.0"), "set a token")


def test_callers_at_once_each_get_their_own_records(server, good_orders):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda order: post(server, encode(in_cents(order)))[1], good_orders[:64])
    assert [answer["results"][0]["record"]["order_id"] for answer in answers] == [
        o["order_id"] for o in good_orders[:64]
    ]


def test_an_incident_names_its_segment_and_a_new_model_file_ends_it(start_process, model_path, good_orders, tmp_path):
    path = shutil.copy(model_path, tmp_path / "live.dqw")
    quick = ("--window-seconds", 0.2, "--resolve-seconds", 0)
    server = start_process(*COMMAND, "serve", path, "--port", 0, "--segment", "shop", *quick)
    orders = [
        o | {"shop": "north", "product": "sofa"} if at % 4 == 0 else o | {"shop": "south"}
        for at, o in enumerate(good_orders[:2000])
    ]
    first = post(server, encode(orders))[1]
    (event,) = first["events"]
    assert (event["segment"], event["model"]) == ({"field": "shop", "value": "north"}, first["model"])
    assert server.metric("dqwatch_incident_info", segment="north", columns="product", incident=first["incidents"][0])
    for segment, records, errors in (("north", 500, 500), ("south", 1500, 0)):
        assert [server.metric(f"dqwatch_segment_{n}_total", segment=segment) for n in ("records", "errors")] == [
            records,
            errors,
        ]

    path.write_bytes(path.read_bytes()[:-1])
    eventually(lambda: server.metric("dqwatch_model_file_rejected"))
    assert post(server, encode(orders[:1]))[1]["model"] == first["model"]
    assert dqwatch("accept", model_path, "--value", "product=sofa", "--out", path).returncode == 0
    eventually(lambda: not server.metric("dqwatch_model_info", model=first["model"]))
    second = post(server, encode(orders))[1]
    assert {one["status"] for one in second["results"]} == {"clean"}
    assert (second["model"] != first["model"], server.metric("dqwatch_model_file_rejected")) == (True, 0)
    assert [event["status"] for event in json.loads(server.get("/v1/events")[1])] == ["firing", "resolved"]


def test_the_findings_of_an_answer_are_bounded_and_every_record_keeps_its_status(server):
    status, text = fetch(f"{server.address}/v1/check", b"{}\n" * 20_000, TOKEN | {"Content-Type": "application/jsonl"})
    results = json.loads(text)["results"]
    assert (status, len(text) < 18 * 2**20, {result["status"] for result in results}) == (200, True, {"flagged"})
    assert (len(results), len(results[0]["findings"]), results[-1]["findings"]) == (20_000, 13, [])


def test_stalled_uploads_time_out_and_keep_nobody_else_out(server, good_orders):
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(closing(HTTPConnection(server.address.removeprefix("http://")))) for _ in range(40)
        ]
        for connection in stalled:
            connection.request(
                "POST", "/v1/check", b"{", TOKEN | {"Content-Type": "application/json", "Content-Length": "9"}
            )
        assert post(server, encode(good_orders[0]))[0] == 200
        for answer in (connection.getresponse() for connection in stalled):
            assert (answer.status, "paused" in json.loads(answer.read())["error"]) == (408, True)


def test_gzip_is_read_and_a_bad_or_swollen_one_gets_a_json_refusal(server, good_orders):
    def send(body):
        return post(server, body, headers=TOKEN | {"Content-Encoding": "gzip"})

    assert send(gzip.compress(encode(good_orders[0])))[1]["results"][0]["status"] == "clean"
    assert send(b"this is no gzip") == (400, {"error": "the body does not fit its Content-Encoding or length"})
    assert send(gzip.compress(b" " * 5_000_000))[0] == 413
