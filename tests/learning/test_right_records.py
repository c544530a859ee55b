"""Records that are right, however unusual, come out as they went in."""

from random import Random

import pytest

from dqwatch.models.policy import RepairMode
from tests.helpers import repairs, results_of, table_of, train


class Shop:
    """A seeded table of look-alike words, heavy tails, sums and lookups. Its `later` rows bring values of their own."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.towns = self.words(random.choice([6, 60, 600]))
        self.regions = {town: f"region {random.randrange(5)}" for town in self.towns}
        self.products = self.words(random.choice([5, 40]))
        self.prices = {name: random.choice([0.5, 1, 5, 10, 50, 100, 9.99, 99.9]) for name in self.products}
        self.statuses = self.words(6)
        self.tail = random.uniform(0.7, 1.5)

    def words(self, count):
        """Each of the second half is a slip away from one of the first."""
        random, words = self.random, []
        while len(words) < count:
            word = "".join(random.choice("bcdfglmnprst") + random.choice("aeiou") for _ in range(random.randint(3, 5)))
            if len(words) >= count // 2:
                word, at = random.choice(words[: count // 2]), random.randrange(1, 5)
                slips = [word[:at] + word[at + 1 :], word[:at] + word[at - 1 :], word.upper(), word.title()]
                word = random.choice([*slips, word[:at] + random.choice("xz") + word[at + 1 :]])
            words += [word] * (word not in words)
        return words

    def pick(self, words, later):
        """Training sees the look-alikes never, or seldom."""
        known = words if later or (len(words) > 10 and self.random.random() < 0.02) else words[: len(words) // 2]
        return self.random.choice(known)

    def record(self, later=False):
        random = self.random
        town, product = self.pick(self.towns, later), self.pick(self.products, later)
        sizes = [1, 1, 1, 2, 3, 5] + [10, 100, 1000, -1, -2] * later
        quantity, price = random.choice(sizes), self.prices[product]
        subtotal = round(quantity * price, 2)
        discount = round(subtotal * random.choice([0, 0, 0.1] + [0.5, 0.9, 1] * later), 2)
        fee = random.choice([0, 0, 4.9] + [0.49, 49] * later)
        return {
            "customer_id": 1000 + int(random.paretovariate(0.5)) % 500 + later * random.choice([0, 9000, 90_000]),
            "town": town,
            "region": self.regions[town],
            "product": product,
            "status": self.pick(self.statuses, later),
            "quantity": quantity,
            "price": price,
            "subtotal": subtotal,
            "discount": discount,
            "fee": fee,
            "total": round(subtotal - discount + fee, 2),
            "bytes": round(min(100 * random.paretovariate(self.tail), 1e12)),
            "timeout_s": random.choice([30, 60] + [6, 600, 3600] * later),
            "rain_mm": round(random.lognormvariate(0, 1.5), 1) if random.random() < 0.05 + 0.1 * later else 0,
        }


@pytest.mark.parametrize("seed", range(6))
def test_safe_never_changes_a_record_of_the_generator_that_training_saw(seed):
    shop = Shop(seed)
    model = train(table_of([shop.record() for _ in range(1200)]))
    usual = [shop.record() for _ in range(3000)]
    novel = [shop.record(later=True) for _ in range(1000)]
    # One new thing at a time leaves a record most like an ordinary one with an error.
    groups = [("town", "region"), ("status",), ("timeout_s",), ("rain_mm",), ("customer_id",)]
    groups += [("product", "quantity", "price", "subtotal", "discount", "fee", "total")]
    mixed = [old | {name: new[name] for name in group} for group in groups for old, new in zip(usual, novel)]
    assert repairs(model, usual + novel + mixed) == []
    # The records do tempt a repair, and `safe` does make one where the record proves it.
    assert len(repairs(model, mixed, RepairMode.LIKELY)) > 50
    cents = [record | {"total": round(record["total"] * 100)} for record in usual[:200]]
    assert sum(result == true for true, (result, _) in zip(usual, results_of(model, cents))) > 150


def payment(random):
    plan = random.choice(["small", "medium", "large"])
    return {
        "account_id": random.randrange(4000, 4030),
        "currency": random.choice(["USD", "EUR"]),
        "plan": plan,
        "price": {"small": 4.5, "medium": 12.0, "large": 31.5}[plan],
        "part": random.choices(["ADAPTER-TYPEA-2M", "KEYBOARD", "ADAPTER-TYPEB-2M"], [600, 395, 5])[0],
        "state": random.choice(["IL", "CA", "NY"]),
        "origin": "".join(random.choices("ABCDEFGHJKMNOPQRSTUVWXYZ", range(48, 0, -2), k=2)),
        "load_kg": round(random.uniform(1, 20), 1),
        "snow_cm": round(random.uniform(0.1, 9), 1) if random.random() < 0.03 else 0,
        "retries": random.choice([20, 40]),
        "calls_per_hour": random.randint(1, 4),
    }


@pytest.fixture(scope="module")
def payments():
    """A model, and records that it does not flag."""
    random = Random(0)
    model = train(table_of([payment(random) for _ in range(3000)]))
    records = [payment(random) for _ in range(150)]
    return model, [record for record, (_, findings) in zip(records, results_of(model, records)) if not findings][:100]


def findings_after(payments, mode=RepairMode.SAFE, **changes):
    """Those on the changed columns."""
    model, records = payments
    changed = [
        record | {name: new(record) if callable(new) else new for name, new in changes.items()} for record in records
    ]
    return [f for _, findings in results_of(model, changed, mode) for f in findings if f.column in changes]


@pytest.mark.parametrize("change", [{"part": "ADAPTER-TYPEB-2M"}, {"account_id": 77_000}, {"origin": "IL"}], ids=str)
def test_a_rare_value_a_new_id_and_a_code_that_another_column_has_are_no_findings(payments, change):
    assert len(findings_after(payments, **change)) <= 5


def test_a_count_per_hour_is_judged_as_a_quantity(payments):
    assert len(findings_after(payments, calls_per_hour=20)) == 100


@pytest.mark.parametrize(("column", "value", "meant"), [("retries", 400, {"40"}), ("plan", "meduim", {"medium"})])
def test_a_cause_with_no_witness_is_a_suggestion_until_likely_is_asked_for(payments, column, value, meant):
    model, records = payments
    medium = (model, [record | {"plan": "medium", "price": 12.0} for record in records])
    safe, likely = (findings_after(medium, mode, **{column: value}) for mode in (RepairMode.SAFE, RepairMode.LIKELY))
    assert {finding.suggested for finding in safe} == meant
    assert [finding.explanation for finding in safe] == [finding.explanation for finding in likely]
    assert not any(finding.applied for finding in safe)
    assert sum(finding.applied for finding in likely) > 50


def test_a_lookup_witnesses_a_price_in_cents_but_not_a_refund(payments):
    assert sum(f.applied for f in findings_after(payments, price=lambda record: record["price"] * 100)) >= 95
    refunds = findings_after(payments, price=lambda record: -record["price"])
    assert (len(refunds), any(finding.applied for finding in refunds)) == (100, False)


@pytest.mark.parametrize("mode", [RepairMode.SAFE, RepairMode.LIKELY])
def test_a_new_currency_explains_an_odd_or_empty_price(payments, mode):
    for price in (lambda record: record["price"] * 100, None):
        findings = findings_after(payments, mode, currency="JPY", price=price)
        assert ({f.column for f in findings}, any(f.applied for f in findings)) == ({"currency", "price"}, False)


def test_a_new_number_elsewhere_may_explain_an_odd_price_too(payments):
    findings = findings_after(payments, retries=4000, price=lambda record: record["price"] * 100)
    assert (len(findings), any(finding.applied for finding in findings)) == (200, False)


def test_no_number_is_a_multiple_of_zero(payments):
    for depth in (0.1, 17.6, 40, 9999):
        findings = findings_after(payments, RepairMode.LIKELY, snow_cm=depth)
        assert all(float(finding.suggested) >= 0.1 for finding in findings if finding.reason == "scale")
    assert len(findings) == 100


UNITS = {  # the suggestion, and the modes that write it
    "5 kg": ("5", {"likely", "all"}),
    "5 lb": ("2.3", {"all"}),
    "5 mg": (None, set()),
    "5 km": (None, set()),
    "5 or more": (None, set()),
    "5,5": ("5.5", {"safe", "likely", "all"}),
}


@pytest.mark.parametrize("text", UNITS)
def test_only_the_columns_own_unit_is_dropped(payments, text):
    model, records = payments
    found = {mode: findings_after((model, records[:1]), mode, load_kg=text)[0] for mode in RepairMode}
    assert (found["none"].suggested, {mode for mode, finding in found.items() if finding.applied}) == UNITS[text]


EXPLANATIONS = {
    "origin": ("A1", 'origin "A1" has digits, unlike the values in training'),
    "state": ("USD", 'state "USD" is not among the 3 values known from training, though it is a value of currency'),
    "account_id": (4, 'account_id "4" is shorter than the values in training'),
    "load_kg": ("5 lb", 'load_kg "5 lb" is in another unit than the column\'s name gives, in which it is 2.3'),
}


@pytest.mark.parametrize("column", EXPLANATIONS)
def test_an_explanation_says_what_is_so(payments, column):
    value, explanation = EXPLANATIONS[column]
    assert {f.explanation for f in findings_after(payments, **{column: value})} == {explanation}
