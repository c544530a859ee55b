"""The report, in a real browser."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from dqwatch.models import store
from dqwatch.monitor.demo.orders import in_cents
from tests.deploy.meters import meters_model, readings
from tests.helpers import dqwatch, encode, some_orders, tool

MARKUP = '</title></svg><img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"]
    for flag in [*flags, "disable-dev-shm-usage", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(tool("chromedriver"))) as browser:
        yield browser


def texts(browser, selector):
    return [
        element.get_attribute("textContent").strip() for element in browser.find_elements(By.CSS_SELECTOR, selector)
    ]


def test_check_reports_windows_columns_repairs_and_the_graph(browser, model_path, good_orders, tmp_path):
    orders = [in_cents(order) if 1000 <= at < 1500 else order for at, order in enumerate(good_orders[:4000])]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join([*map(encode, orders), b"{"]))
    assert dqwatch("check", model_path, "in.jsonl", "--report", "r.html", cwd=tmp_path).returncode == 1
    browser.get((tmp_path / "r.html").as_uri())
    assert texts(browser, "#windows rect.bad") == ["From row 1,000: 500 of 1,000"]
    assert texts(browser, "#columns td")[:4] == ["total", "500", "", "500"]
    assert [float(*texts(browser, tag)) for tag in ("del", "ins")] == [
        orders[1000]["total"],
        good_orders[1000]["total"],
    ]
    assert "customer.city" in texts(browser, "#graph title") and texts(browser, "#graph path")
    assert texts(browser, "#volume") == [] and "began" not in texts(browser, ".critical")[0]
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_volume_is_drawn_against_what_was_expected_with_its_incidents(browser, tmp_path):
    store.save(meters_model(), tmp_path / "m.dqw")
    records = [*readings(48, 58), *readings(61, 72)]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(map(encode, records)))
    words = ["in.jsonl", "--report", "r.html", "--event-window", 10]
    assert dqwatch("check", "m.dqw", *words, cwd=tmp_path).returncode == 1
    browser.get((tmp_path / "r.html").as_uri())

    def drawn_at(time):
        """The heights of what came and what was expected, and whether an incident is marked."""
        return browser.execute_script(
            """const all = selector => [...document.querySelectorAll("#volume " + selector)];
            const box = all(".hover").find(one => one.textContent.includes(arguments[0])).getBBox();
            const x = box.x + box.width / 2;
            const height = shape => box.height - [...all(shape)[0].points].find(point => point.x > x).y;
            const marked = all(".incident").some(one => one.isPointInFill(new DOMPoint(x, 1)));
            return [height("polygon"), height("polyline"), marked];""",
            f" {time}:",
        )

    day = drawn_at("08:00")[0]
    assert day > 0
    for time, came, expected, marked in [("03:00", 0.5, 0.5, False), ("12:00", 0, 1, True), ("15:00", 1, 1, False)]:
        assert drawn_at(time) == [pytest.approx(came * day), pytest.approx(expected * day, rel=0.05), marked]
    assert "From 2025-03-05 12:00: 0 came, 10 expected" in texts(browser, "#volume title")
    (fall,) = texts(browser, ".critical")
    assert fall.endswith("It began at 2025-03-05 10:00 UTC.")


def test_markup_in_names_and_values_stays_text(browser, tmp_path):
    orders = [order | {MARKUP: "ab"[at % 2]} for at, order in enumerate(some_orders(600))]
    (tmp_path / "clean.jsonl").write_bytes(b"\n".join(map(encode, orders[:400])))
    wrong = [*(order | {MARKUP: "<i>c</i>"} for order in orders[1:60]), orders[0] | {"total": "<i>d</i>"}]
    (tmp_path / "<b>.jsonl").write_bytes(b"\n".join(map(encode, [*wrong, *orders[400:]])))
    dqwatch("train", "clean.jsonl", "--out", "m", cwd=tmp_path)
    assert dqwatch("evaluate", "m", "<b>.jsonl", "--report", "r.html", "--errors", 20, cwd=tmp_path).returncode == 0
    browser.get((tmp_path / "r.html").as_uri())
    assert (browser.title, texts(browser, "img, script, i")) == ("<b>.jsonl: dqwatch report", [])
    (warning,) = texts(browser, ".warning")
    assert MARKUP in warning and texts(browser, ".warning code") == ["dqwatch accept MODEL --value COLUMN=VALUE"]
    assert "<i>c</i>" in texts(browser, "mark")
    assert "<i>d</i>" in texts(browser, "#harm-examples del")
    assert texts(browser, "#harm td")[:4] == ["total", "0", "1", "1"]
    assert all(MARKUP in texts(browser, place) for place in ("#caught td", "#columns td", "#graph title", "dt"))
