"""Text that is really a number, a duration, a date or an address."""

import math
import uuid
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqwatch.models.data.forms.catalogue import CLOCK, AddressForm, DateForm, DurationForm, Form, NumberForm, learn_form

NBSP, NARROW, MINUS = "\u00a0", "\u202f", "\u2212"


def learn(texts):
    """The form of a list of texts, or of a few that are given between bars and repeated."""
    return learn_form(pa.array(texts.split("|") * 20 if isinstance(texts, str) else texts, pa.string()))


def read(form, text):
    return form.read(pa.array([text], pa.string()))[0]


def at(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


def stream(layout, step, count, start=datetime(2024, 3, 1)):
    return [(start + step * index).strftime(layout) for index in range(count)]


DOLLARS = "$1,234.50|$5.00|$950.00"
EUROS = "1.234,50 €|12,00 €"
MIXED = "$1,234.50|$5.00|1.234,50 €|¥1,200"
CLOCKS = "00:12:44|13:05:00"
GO = "1h30m0s|2m3.5s|250ms|1.5s"
DAY_FIRST = "31/12/2024|01/02/2024"
MONTH_FIRST = "12/31/24 14:05|1/3/24 9:05"
MAIL_DATES = "Tue, 31 Dec 2024 10:00:00 GMT|Wed, 01 May 2024 10:00:00 GMT"
MAILS = "ann@example.com|bo@example.org"
URLS = "https://example.com/a|https://example.org"

# A history, texts that fit its form with their values, and texts that do not.
COLUMNS = [
    (
        DOLLARS,
        {"$1,234,567.89": 1234567.89, "$1234.5": 1234.5, "$5": 5, "$.50": 0.5, " $ 5.00 ": 5, "+$5.00": 5, "$ -  ": 0},
        "5.00|free|$|-|€5.00|5.00$|$1,23.00|$12,50|$0,123|$1.234,50|$1 234.50|$1,23,456.00|$5.00.1|$1e5|$\u0665",
    ),
    (
        DOLLARS,
        {"-$5.00": -5, "$-5.00": -5, "($5.00)": -5, "$ (5.00)": -5, "$5.00-": -5, f"{MINUS}$5.00": -5},
        "--$5.00|-$-5.00|($5.00|-($5.00)|$5.00+|$5-6",
    ),
    ("$950.00|$5.25", {"$1,050.00": 1050, "$0.30000000000000004": 0.1 + 0.2}, "$1.050,00"),
    ("$950|$5", {"$1,050": 1050, "$12.50": 12.5}, "1,050"),
    ("$1,234|$45,000", {"$1,234": 1234, "$1,234.50": 1234.5}, "$12,50"),
    ("$1.234|$950", {"$1.234": 1234}, "$1,234.50"),
    ("R$ 1.234|R$ 45.000", {"R$ 1.234": 1234, "R$ 10,00": 10, "-R$ 1,00": -1}, "$ 10,00"),
    (EUROS, {"12.500 €": 12500, "-0,50€": -0.5, f"3,10{NBSP}€": 3.1, "12,- €": 12}, "12.50 €|12,50|12,50 $"),
    ("1 234,50 kr|12,00 kr", {f"1{NBSP}234,50 kr": 1234.5, f"1{NARROW}234{NARROW}567 kr": 1234567}, "12 34,50 kr"),
    ("CHF 1'234.50|CHF 5.00", {"CHF 1\u2019234.50": 1234.5, "CHF-5.00": -5, "CHF 12.--": 12}, "EUR 5.00"),
    ("USD 12.00|12.00 EUR", {"USD 1,200.00": 1200, "3.00 EUR": 3}, "GBP 12.00"),
    ("₹950.00|₹1,234.00", {"₹1,23,456.00": 123456, "₹1,00,00,000": 1e7, "₹123,456": 123456}, "₹1,23,45.00"),
    ("Rs.500.00|Rs. 20.50", {"Rs.50": 50}, "Rs."),
    ("5,00 $ CA|1 234,50 $ CA", {"7,25 $ CA": 7.25}, "7,25 $ US"),
    ("R 1 234,50|R12,00", {"R 5,00": 5}, "Q 5,00"),
    ("$5.00 USD|$12.50 USD", {"$7.00 USD": 7}, "$7.00|$7.00 CAD"),
    ("$15.50/hr|$20.00/hr", {"$7.25/hr": 7.25}, "$7.25|$7.25/day"),
    (MIXED, {"$1,234": 1234, "1,234 €": 1.234, "¥1,234": 1234}, "£5.00"),
    ("12.5%|3%", {"100%": 100, "-0.25 %": -0.25}, "12.5|12,5%|%"),
    ("12,5 %|3,0 %", {"7,25%": 7.25}, "7.25 %"),
    ("%12,5|%3", {"-%7": -7}, "7"),
    ("5.2 kg|70 kg", {"1,200.5kg": 1200.5, "3 kgs": 3}, "5.2 lb|5.2 g|5-kg|(5 kg)"),
    ("0,250 kg|1,250 kg", {"1,250 kg": 1.25}, "1.25 kg"),
    ("21.5°C|-3.0°C", {"0°C": 0}, "70.1°F"),
    ("85 m2|120 m2", {"60 m2": 60}, "60 m3|60 m"),
    ("100m|400m", {"1500m": 1500}, "1h"),
    ("2 miles|3.5 miles", {"1 mile": 1}, "1 km"),
    ("5.5 mmol/L|6.1 mmol/L", {"7 mmol/L": 7}, "7 mg/dL"),
    ("1,234.50|12.00", {"1,000": 1000, "(3.00)": -3, "1,23,456.00": 123456}, "$5.00|12,5|-"),
    ("12,5|3", {"1.234,5": 1234.5, "1,234": 1.234}, "12.5"),
    ("1,234|950", {"12,000": 12000}, "12,00"),
    ("1 234|950|45 000", {"1 000 000": 1e6, "12,5": 12.5}, "12 00"),
    (
        CLOCKS,
        {"00:12:44.059": 764.059, "100:00:01": 360001, "-0:00:01": -1, "1 day, 2:03:04": 93784, "1.02:03:04": 93784},
        "00:60:00|00:00:60|12:30|1:2:3|5 min|1 day, 24:00:00|12:30:00 PM|764",
    ),
    ("09:30|17:45", {" 9:05 ": 32700, "25:00": 90000, "14h30": 52200}, "09:60|9:5|09:30:00"),
    ("9:30 AM|5:45 PM", {"12:00 AM": 0, "12:00 PM": 43200, "1:02:03pm": 46923, "9 p.m.": 75600}, "13:00 PM|9:30"),
    ("1:23.456|0:59.100", {"2:00.5": 120.5}, "1:60.000"),
    ("45:30|3:10|1:02:03", {"45:30": 2730, "1:00:00": 3600}, "45:60"),
    ("10:15|00:15:30|22:10:05", {"10:15": 36900}, "10:60"),
    ("0 days 00:05:00|2 days 01:00:00", {"-1 days +23:55:00": -300, "0 days 00:00:00.000000001": 1e-9}, "0 days"),
    ("PT1H30M|PT5S", {"P1DT2S": 86402, "PT0.5S": 0.5, "-PT1M": -60, "PT-1M-5S": -65, "P0Y0M1D": 86400}, "P|PT|P1M|P1H"),
    (
        GO,
        {"1h30m": 5400, "5 min": 300, "-1.5h": -5400, "12µs": 12e-6, "1 hour, 2 minutes": 3720, "1,500 ms": 1.5},
        "5|h|30m1h|1h1h|5 kg|1H|1h30|1,5s|1h ,",
    ),
    ("1,5 h|30 min", {"2,25 h": 8100}, "2.25 h"),
    (
        DAY_FIRST,
        {
            "1/3/2024": at(2024, 3, 1),
            "29/02/2024 14:05": at(2024, 2, 29, 14, 5),
            "01/03/1950 12:05:06.5 AM": at(1950, 3, 1, 0, 5, 6) + 0.5,
            f"01/03/2024, 2:05{NARROW}pm": at(2024, 3, 1, 14, 5),
            "01/03/2024 10:00:00 +05:30": at(2024, 3, 1, 4, 30),
            "10:00 01/03/2024": at(2024, 3, 1, 10),
        },
        "31/02/2023|29/02/1900|12/31/2023|00/01/2024|31/04/2024|31/12/20|31-12-2024|1/3/2024 24:00|1/3/2024 10:60|"
        "1/3/2024 13:00 PM|1/3/2024 10|1/3/2024 10:00 +99:00|1/3/0024|1/3/20245",
    ),
    (
        MONTH_FIRST,
        {"1/3/24 14:05": at(2024, 1, 3, 14, 5), "1/3/69": at(1969, 1, 3), "1/3/68": at(2068, 1, 3)},
        "13/1/24",
    ),
    ("31-12-2024|13-01-2024", {"01-02-2024": at(2024, 2, 1)}, "01-02/2024"),
    ("31.12.24|13.01.24 14.05", {"01.02.24 14.05": at(2024, 2, 1, 14, 5)}, "1.13.24"),
    ("31-Dec-24|01-Jan-25", {"01-MAR-24": at(2024, 3, 1), "1-Okt-24": at(2024, 10, 1)}, "31-Foo-24|31-Nov-24"),
    (
        MAIL_DATES,
        {"Tue, 31 Dec 2024 10:00:00 -0800 (PST)": at(2024, 12, 31, 18), "1 Jul 2024 10:00 EDT": at(2024, 7, 1, 14)},
        "Xyz, 31 Dec 2024 10:00:00 GMT|Tue, 31 Dec 2024 10:00:00 XYZ",
    ),
    ("31/Dec/2024:10:00:00 +0000", {"[01/Jan/2025:00:00:00 +0100]": at(2024, 12, 31, 23)}, "31/Dec/2024:10"),
    ("Tue Dec 31 10:00:00 2024", {"Wed Jan  1 10:00:00 UTC 2025": at(2025, 1, 1, 10)}, "Wed Jan  1 10:00:00"),
    ("March 3rd, 2024 at 2:05 PM", {"Sept. 1, 2024": at(2024, 9, 1)}, "March 2024"),
    ("31 de diciembre de 2024", {"1er août 2024": at(2024, 8, 1), "01MAR2024": at(2024, 3, 1)}, "1 jui 2024"),
    ("2024年12月31日", {"2024年3月1日 14:05": at(2024, 3, 1, 14, 5)}, "2024年13月1日"),
    (
        MAILS,
        dict.fromkeys(("a.b+c@mail.example.co.uk", "O'Neil@EXAMPLE.COM", "jörg@bücher.de", "a@example.xn--p1ai"), 0),
        f"ann|ann@@example.com|a@b@example.com|a b@example.com|a{NBSP}b@example.com|ann@example|@example.com|"
        "ann@example..com|ann@example.com.|ann@example,com|ann@example.com\n|pkg@1.2.3",
    ),
    (
        URLS,
        dict.fromkeys(
            (
                "http://localhost:8080",
                "HTTPS://user:pw@example.com/@a?b=c&d=%20#e",
                "http://192.0.2.1/",
                "http://[2001:db8::1]:80/",
                "https://bücher.de/straße?q",
            ),
            0,
        ),
        "example.com|ftp://example.com|https://|https:///a|https://example.com/a b|https:/example.com|https://a:b/",
    ),
    ("s3://bucket/key|ftp://example.com", {"ftp://example.org/a": 0}, "https://example.com"),
]
HISTORIES = [*dict.fromkeys(history for history, _, _ in COLUMNS)]


@pytest.mark.parametrize(("history", "right", "wrong"), COLUMNS, ids=[history for history, _, _ in COLUMNS])
def test_right_texts_are_read_and_wrong_ones_are_not(history, right, wrong):
    form = learn(history)
    expected = {**right, **dict.fromkeys([*wrong.split("|"), "", None], math.nan)}
    np.testing.assert_equal({text: read(form, text) for text in expected}, expected)
    np.testing.assert_array_equal(form.read(pa.array(["cut", *[*expected] * 20])[1:]), [*expected.values()] * 20)


@pytest.mark.parametrize("history", HISTORIES)
def test_a_form_survives_json(history):
    form = learn(history)
    assert msgspec.json.decode(msgspec.json.encode(form), type=Form) == form


@pytest.mark.parametrize(
    ("history", "kind", "noun"),
    [
        (DOLLARS, NumberForm, "an amount written like $1,234.50"),
        ("12,5 %|3,0 %", NumberForm, "a percentage written like 12,5 %"),
        ("5 kg|70 kg", NumberForm, "a number written like 1234 kg"),
        (CLOCKS, DurationForm, "a time written like 01:30:00"),
        (GO, DurationForm, "a duration written like 5h5m"),
        (DAY_FIRST, DateForm, "a date written as day/month/year"),
        (MAIL_DATES, DateForm, "a date written as day, month name and year"),
        (MAILS, AddressForm, "an e-mail address"),
        (URLS, AddressForm, "a URL that starts with http:// or https://"),
    ],
)
def test_a_form_says_what_it_wants(history, kind, noun):
    form = learn(history)
    assert isinstance(form, kind)
    assert form.noun == noun


@pytest.mark.parametrize("history", ["$7,777.77|-$777.77", "77:17:17.777", "7h17m", "17/07/1977", "https://7.example"])
def test_a_form_holds_nothing_of_a_record(history):
    assert b"7" not in msgspec.json.encode(learn(history))


@pytest.mark.parametrize(
    "history",
    [
        *("red|green", "Ann Lee|Bo Chan", "It cost $5.00 in all.|Write to ann@example.com now", "A-1001|A-1002"),
        *("p-500000|p-500001", "sku17|sku18", "1A|2A", "12B|14B", "32C|34C", "v1.2.3|v1.2.4", "1.2.10|2.11.12"),
        *("3rd|4th", "4G|5G", "2D|3D", "1.5K|2.5K", "1080p|720p", "1980s|1990s", "R12|R13", "Q1|Q2", "PHP 8.1|PHP 7.4"),
        *("CAD-1001|CAD-1002", "INV 1001|INV 1002", "192.168.100.200|10.100.200.123", "10.0.0.1|10.0.0.2"),
        *("+1 555 123 4567", "(555) 123-4567", "612 345 678|699 111 222", "+34 612 345 678|+351 912 345 678"),
        *("555.123.4567", "SW1A 1AA|M1 1AE", "110 001|560 034", "12345-6789", "10-20|20-30", "2:1|0:0", "12-34-56"),
        *("5-year|10-year", "pkg@1.2.3", "www.example.com", "12|13", str(uuid.UUID(int=7)), ""),
        # These have a form, but which?
        *("5.2 kg|11.5 lb", "1,234|5,678", "1,234 €|5,678 €", "$1.234|$5.678", "1,250 kg|2,500 kg", "12.5%|12,5%"),
        *("1,500 s|2,250 s", "3:10|1:02:03", "01/02/2024", "01/02/2024|05/03/2023|11/07/2022", "13/01/2024|01/13/2024"),
    ],
)
def test_codes_and_ambiguous_texts_have_no_form(history):
    assert learn(history) is None


def test_no_texts_have_no_form():
    assert learn([]) is None


@pytest.mark.parametrize("right", ["$5.00", "00:12:44", "31/12/2024", "ann@example.com"])
def test_a_history_may_have_three_errors_in_a_hundred(right):
    assert learn([right] * 970 + ["oops"] * 30) == learn(right)
    assert learn([right] * 960 + ["oops"] * 40) is None


def test_a_currency_fits_if_it_was_seen_twice():
    form = learn(["$5.00"] * 20_000 + ["€5.00", "€6.00", "£5.00", "5.00", "6.00"])
    np.testing.assert_array_equal(form.read(pa.array(["€1.00", "£1.00", "1.00"])), [1, np.nan, np.nan])


def test_stray_errors_do_not_settle_the_marks():
    assert learn(["1,234 kg"] * 1000 + ["1,23 kg"] * 10) is None
    assert read(learn(["$1,234"] * 1000 + ["$1,23"] * 10), "$1,234") == 1234
    assert read(learn(["1,234 kg"] * 1000 + ["1,234,567 kg"] * 10), "1,234 kg") == 1234


@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"])
@pytest.mark.parametrize("hours", [60, 2000])
def test_the_order_of_a_date_is_settled_by_values_or_by_steps(layout, hours):
    texts = stream(layout, timedelta(hours=1), hours)
    texts[30] = datetime(1999, 7, 25).strftime(layout)
    assert read(learn(texts), datetime(2024, 5, 6).strftime(layout)) == at(2024, 5, 6)


def test_a_few_dates_in_the_wrong_order_do_not_outweigh_the_steps():
    texts = stream("%m/%d/%Y", timedelta(minutes=10), 1000)
    texts[100:1000:200] = ["25/03/2024"] * 5
    assert read(learn(texts), "03/04/2024") == at(2024, 3, 4)


def test_the_first_of_each_month_settles_no_order():
    assert learn([f"01/{month:02}/{year}" for year in (2022, 2023, 2024) for month in range(1, 13)]) is None


@pytest.mark.parametrize(
    ("history", "value", "like", "text"),
    [
        (DOLLARS, 1234567.5, None, "$1,234,567.50"),
        (DOLLARS, -5, None, "-$5.00"),
        (DOLLARS, -5, "($500.00)", "($5.00)"),
        (DOLLARS, 5, "($500.00)", "$5.00"),
        (DOLLARS, 1234.5, "$123450.00", "$1234.50"),
        (DOLLARS, 12.5, "$0.125", "$12.50"),
        (DOLLARS, 1234.5, "$1 234.50", "$1,234.50"),
        (DOLLARS, 12.5, "free", "$12.50"),
        (DOLLARS, 12.345, None, None),
        (DOLLARS, math.inf, None, None),
        ("$5.00|($7.00)", -1, None, "($1.00)"),
        (EUROS, 1234.5, None, "1.234,50 €"),
        ("₹950.00|₹1,234.00", 1234567, None, "₹12,34,567.00"),
        (MIXED, 7, "3,00 €", "7,00 €"),
        (MIXED, 7000, "¥70", "¥7,000"),
        (MIXED, 7, None, None),
        (MIXED, 7, "£3.00", None),
        ("12.5%|3%", 7, None, "7%"),
        ("12.5%|3%", 7, "70.00 %", "7.00 %"),
        ("12%|3%", 7.5, None, None),
        ("12%|3%", 7.5, "0,75%", "7,50%"),
        ("85 m2|120 m2", 60, None, "60 m2"),
        (CLOCKS, 764, None, "00:12:44"),
        (CLOCKS, 764.5, None, None),
        (CLOCKS, 764.5, "0:00:01.000", "0:12:44.500"),
        ("09:30|17:45", 61, None, None),
        ("9:30 AM|5:45 PM", 0, None, "12:00 AM"),
        ("9:30 AM|5:45 PM", 46800, "9:30 a.m.", "1:00 p.m."),
        ("9:30 AM|5:45 PM", 90000, None, None),
        ("45:30|3:10|1:02:03", 190, None, "3:10"),
        ("45:30|3:10|1:02:03", 3723, None, "1:02:03"),
        ("PT1H30M|PT5S", 90061.5, None, "PT25H1M1.5S"),
        ("P1DT2S|PT5S", 90000, None, "P1DT1H"),
        (GO, 0.25, None, "250ms"),
        (GO, 90.5, None, "1m30.5s"),
        (GO, 0, None, "0s"),
        (GO, 1.5, "15ms", "1500ms"),
        ("5 min|90 min", 7200, None, "120 min"),
        ("1 hour 5 minutes|2 hours", 7260, None, "2 hours 1 minute"),
    ],
)
def test_a_value_is_written_in_the_form(history, value, like, text):
    assert learn(history).write(value, like) == text


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0:00:00"), (-1.5, "-0:00:01.5"), (3600e3 + 1e-6, "1000:00:00.000001"), (1e-7, None)]
)
def test_the_ready_made_clock(seconds, text):
    assert CLOCK.write(seconds) == text


@given(st.integers(-(2**53) + 1, 2**53 - 1))
def test_the_ready_made_clock_holds_any_count_of_microseconds(ticks):
    assert read(CLOCK, CLOCK.write(ticks / 1e6)) == ticks / 1e6


@pytest.mark.parametrize("history", [DOLLARS, EUROS, "1 234,50 kr|12,00 kr", "₹950.00|₹1,234.00", "CHF 1'234.50"])
@given(cents=st.integers(-(10**18), 10**18), old=st.integers(-(10**9), 10**9))
def test_any_amount_in_cents_is_read_back(history, cents, old):
    form = learn(history)
    assert read(form, form.write(cents / 100, form.write(old / 100))) == cents / 100


@pytest.mark.parametrize("history", ["00:12:44.059", GO, "PT1H30M|P1DT2S", "250ms|5 min", "1:23.456"])
@given(millis=st.integers(-(10**7), 10**7))
def test_any_milliseconds_are_read_back(history, millis):
    form = learn(history)
    assert read(form, form.write(millis / 1000)) == millis / 1000


@pytest.mark.parametrize("kind", [timedelta, pd.Timedelta])
@given(seconds=st.integers(-(10**7), 10**7))
def test_time_deltas_are_read_and_written_as_their_libraries_do(kind, seconds):
    form = learn([str(kind(hours=hours)) for hours in range(60)])
    text = str(kind(seconds=seconds))
    assert (read(form, text), form.write(seconds)) == (seconds, text)


@given(st.datetimes(datetime(1000, 1, 1)))
def test_any_date_is_read(moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    assert read(learn(DAY_FIRST), moment.strftime("%d/%m/%Y %I:%M:%S %p")) == moment.timestamp()


FRAGMENTS = [*"0159$€%-+(),.:/ @hmsPTé²\u0665\n", "12", "000", "2024", "Dec", " PM", " days ", "http://", "9" * 20]
JUMBLES = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)


@pytest.mark.parametrize("history", [DOLLARS, "12%|3%", CLOCKS, GO, DAY_FIRST, MAILS, URLS])
@given(texts=st.lists(JUMBLES | st.none()), value=st.floats())
def test_any_text_reads_the_same_beside_any_neighbours(history, texts, value):
    form = learn(history)
    texts = [*texts, *history.split("|")]
    values = form.read(pa.array(texts * 50))
    assert not np.isinf(values).any()
    np.testing.assert_array_equal(values, [read(form, text) for text in texts] * 50)
    if isinstance(form, NumberForm | DurationForm) and (text := form.write(value, texts[0])):
        assert read(form, text) == value


@pytest.mark.parametrize("history", [DOLLARS, CLOCKS, GO, DAY_FIRST, MAILS, URLS])
def test_huge_texts_and_empty_batches_are_read(history):
    form = learn(history)
    digits = "9" * 1_000_000
    assert np.isnan(form.read(pa.array([digits, f"${digits}", f"{digits}s", f"{digits}:00:00", f"a@{digits}"]))).all()
    assert form.read(pa.array([], pa.string())).shape == (0,)
    assert np.isnan(form.read(pa.nulls(100, pa.string()))).all()
