"""Slow scoring and slow output, with the monitor on a thread so that either can be made slow."""

import time

from dqwatch.monitor.kafka.batch_sizer import BatchSizer
from dqwatch.monitor.kafka.client.publisher import Publisher
from dqwatch.monitor.runtime.processor import Processor
from dqwatch.monitor.settings import Settings
from tests.helpers import encode
from tests.kafka.harness.client import keyed, watching


def test_slow_scoring_keeps_its_place_in_the_group(kafka, model, good_orders):
    class Slow(Processor):
        def step(self, arrivals, *rest):
            time.sleep(len(arrivals.values) / 700)
            return super().step(arrivals, *rest)

    topic, processor = kafka.new_topic(), Slow(model, "orders", Settings())
    kafka.send(topic, map(encode, good_orders[:6000]))  # in one batch, they would take longer than the group waits
    with watching(kafka, topic, processor, {"session.timeout.ms": "6000", "max.poll.interval.ms": "6000"}):
        assert len(kafka.reader(f"{topic}.repaired").wait_for(6000)) == 6000
    assert processor.metrics.registry.get_sample_value("dqwatch_retries_total") == 0


def test_output_too_slow_for_a_transaction_gets_smaller_batches(kafka, model, good_orders, monkeypatch):
    send = Publisher.send
    monkeypatch.setattr(
        Publisher, "send", lambda self, messages: send(self, (time.sleep(0.005) or m for m in messages))
    )
    topic, processor = kafka.new_topic(), Processor(model, "orders", Settings())
    kafka.send(topic, keyed(map(encode, good_orders[:1100])))
    with watching(
        kafka,
        topic,
        processor,
        {"transaction.timeout.ms": "2500", "message.timeout.ms": "2500", "queue.buffering.max.messages": "50"},
    ):
        assert [int(m.key()) for m in kafka.reader(f"{topic}.repaired").wait_for(1100)] == list(range(1100))
    assert processor.metrics.registry.get_sample_value("dqwatch_retries_total") >= 1


def test_the_pace_is_bounded_follows_the_cost_and_recovers():
    sizer = BatchSizer()

    def settle(seconds_a_record):
        for _ in range(20):
            sizer.took(sizer.records, 100 * sizer.records, seconds_a_record * sizer.records)
        return sizer.records

    assert (settle(1e-5), sizer.size) == (16_384, 16 * 2**20)
    assert 50 <= settle(0.01) <= 200
    assert settle(100) == 1
    assert settle(1e-5) == 16_384
