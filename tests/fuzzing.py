"""Fuzz the parsers and editors with mutated records. The tests run a few seeded rounds; this runs for minutes:

python -m tests.fuzzing json|connect|avro|protobuf|framing|csv MINUTES [MODEL]
"""

import csv
import io
import itertools
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

from dqwatch.models import store
from dqwatch.models.data.cells import text_of
from dqwatch.models.errors import InputError
from dqwatch.models.policy import RepairMode, RepairPolicy
from dqwatch.monitor.core.verdicts import judge
from dqwatch.monitor.demo.orders import in_cents, mistyped
from dqwatch.monitor.formats.avro.codec import AvroCodec
from dqwatch.monitor.formats.envelopes.unwrapping import unwrap
from dqwatch.monitor.formats.json.codec import JSON
from dqwatch.monitor.formats.paths import Paths, flatten
from dqwatch.monitor.formats.records import read_all_fields
from dqwatch.monitor.formats.selection import choose_codec
from dqwatch.monitor.offline.files.base import TextOptions
from dqwatch.monitor.offline.files.opening import open_data
from tests.connect import change_event, cloud_event, with_schema
from tests.helpers import encode, route, some_orders, table_of, times_swapped, train
from tests.registry import Registry
from tests.serialisers import FORMATS, avro_order, bare_avro, serialiser, typed
from tests.stream.test_connect_types import AVRO, as_avro

ALL = RepairPolicy(RepairMode.ALL)
SPOILERS = [dict, in_cents, mistyped, times_swapped, lambda o: o | {"total": None}]
SPOILERS += [lambda o: o | {"customer": o["customer"] | {"city": f" {o['customer']['city']}"}}]
TOKENS = [
    *(b'"', b"\\", b'\\"', b"{", b"}", b"[", b"]", b",", b":", b" ", b"\n", b"\r", b"\t", b";", b".", b"-", b"="),
    *(b"null", b"true", b"NaN", b"-Infinity", b"1e999", b"1e-999", b"9" * 30, b"0", b"{}", b"[]", b'""', b"\\ud800"),
    *(b'"total":1,', b'"customer":{},', b'"customer.city":"x",', b'"\\u0074otal":2,', b'"after":null,', b'"scale":-9,'),
    *(b"\0", b"\1", b"\2", b"\x7f", b"\x80", b"\xff", b"\xff" * 9 + b"\1", b"\xfe\xff\xff\xff\x0f", b"\xef\xbb\xbf"),
    "é\u2028".encode(),
]
BATCH = 300


def mutated(random, body, others):
    for _ in range(random.choice([0, 1, 1, 1, 2, 4])):
        start = random.randint(0, len(body))
        if random.random() < 0.4:  # a whole value
            start = body.find(b":", start) + 1
            end = max(start, min((at for mark in b",}" if (at := body.find(mark, start)) > 0), default=start))
        else:
            end = start + random.choice([0, 1, 1, 2, 8])
        donor = random.choice(others)
        at = random.randint(0, len(donor))
        new = random.choice(
            [random.choice(TOKENS), random.choice(TOKENS), random.randbytes(1), donor[at : at + 20], b""]
        )
        body = body[:start] + new + body[end:]
    return body


def wrong_orders():
    return [SPOILERS[at % len(SPOILERS)](order) for at, order in enumerate(some_orders(60))]


@contextmanager
def samples(target):
    """Codecs, each with valid messages."""
    orders = wrong_orders()
    with Registry() as registry:
        framed = choose_codec(registry.url, {}, None)
        writers = {
            "json": lambda: [(JSON, [encode, lambda o: encode(flatten(o)), lambda o: encode(cloud_event(o))])],
            "connect": lambda: [
                (JSON, [lambda o: encode(with_schema(o)), lambda o: encode(change_event(encode(o).decode()))])
            ],
            "avro": lambda: [
                (AvroCodec(avro_order()), [lambda o: bare_avro(avro_order(), typed(o))]),
                (AvroCodec(AVRO), [as_avro]),
            ],
            "protobuf": lambda: [(framed, [serialiser("protobuf", registry.url)])],
            "framing": lambda: [(framed, [encode, *(serialiser(kind, registry.url) for kind in FORMATS)])],
        }[target]()
        yield [(codec, [write(order) for write in own for order in orders]) for codec, own in writers]


def fuzz_records(model, codec, valid, random):
    """No record fails, and a repair writes its values and changes no other."""
    bodies, paths = [mutated(random, random.choice(valid), valid) for _ in range(BATCH)], Paths(model.names)

    def fields(body):
        return {path: text_of(value) for path, value in flatten(unwrap(codec.decode(body), paths)[1], paths).items()}

    with suppress(InputError):  # too many fields
        read_all_fields(bodies, codec)
    routed = route(model, bodies, ALL, codec=codec)
    for position, at in enumerate(routed.places):
        outcome = routed.outcomes.get(at)
        assert not outcome or not outcome.failure, (outcome.failure, bodies[at])
        if not (applied := {repair.column: repair for repair in routed.verdicts.repairs.get(position, ())}):
            assert not outcome or outcome.value == bodies[at], bodies[at]
            continue
        before, after = fields(bodies[at]), fields(outcome.value)
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        assert changed <= applied.keys(), (changed, bodies[at])
        for column, repair in applied.items():
            wanted = before.get(repair.source.field) if repair.source else repair.text
            assert alike(after.get(column), wanted), (column, wanted, bodies[at])


def alike(text, wanted):
    """As far as the field's type can keep it: a 32-bit float has seven digits."""
    with suppress(TypeError, ValueError):
        return text == wanted or abs(float(text) - float(wanted)) <= 1e-6 * abs(float(wanted))
    return False


def csv_files():
    rows = [flatten(order) for order in wrong_orders()[:12]]
    for dialect in ({}, {"delimiter": ";", "quoting": csv.QUOTE_ALL}, {"delimiter": "\t", "lineterminator": "\n"}):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows([rows[0], *(row.values() for row in rows)])
        yield text.getvalue().encode()


def fuzz_csv(model, valid, random, folder):
    """A file is refused clearly, or else comes back with the same rows and only its repairs changed."""
    content, source, copy = mutated(random, random.choice(valid), valid), folder / "in.csv", folder / "out.csv"
    source.write_bytes(content)
    with suppress(InputError):
        [*open_data(source, None, TextOptions()).chunks()]
    try:
        data = open_data(source, model.columns, TextOptions())
        chunks = [*data.chunks()]
    except InputError:
        return
    with data.rewriter(copy, False) as rewrite:
        written = [rewrite(chunk, judge(model, chunk.batch, ALL).repairs) for chunk in chunks]
    again = [*open_data(copy, model.columns, TextOptions()).chunks()]
    for old, new, repairs in zip(chunks, again, written, strict=True):
        assert old.batch.unreadable == new.batch.unreadable, content
        for position, before, after in zip(
            old.batch.positions(), old.batch.table.to_pylist(), new.batch.table.to_pylist()
        ):
            applied = {repair.column for repair in repairs.get(position, ())}
            assert {name for name in before if before[name] != after[name]} <= applied, content


def rounds(target, model, seeds):
    """Runs one round for each seed, and yields the number of inputs in it."""
    if target == "csv":
        valid = [*csv_files()]
        with tempfile.TemporaryDirectory() as folder:
            for random in map(Random, seeds):
                for _ in range(10):
                    fuzz_csv(model, valid, random, Path(folder))
                yield 10
        return
    with samples(target) as codecs:
        for random in map(Random, seeds):
            fuzz_records(model, *random.choice(codecs), random)
            yield BATCH


TARGETS = ("json", "connect", "avro", "protobuf", "framing", "csv")

if __name__ == "__main__":
    target, minutes, *stored = sys.argv[1:]
    model = store.load(Path(*stored)) if stored else train(table_of(some_orders(3000, seed=0, first=0)))
    deadline = time.monotonic() + 60 * float(minutes)
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(time.time_ns()))
    print(f"{target}: {sum(rounds(target, model, seeds)):,} inputs, and no fault")
