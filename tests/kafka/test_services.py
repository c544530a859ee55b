"""Hosted Kafka, as far as a real broker behind stand-ins for each service's refusals can show it."""

import base64

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from dqwatch.models.errors import InputError
from dqwatch.monitor.kafka.client import cluster, publisher
from dqwatch.monitor.kafka.client.msk import with_iam
from tests.helpers import encode
from tests.kafka.harness.client import watching

# From Amazon's developer guide.
SERVERLESS_SETTINGS = {"cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms"}
SERVERLESS_SETTINGS |= {"message.timestamp.difference.max.ms", "message.timestamp.type"}


def test_topics_are_created_where_most_settings_are_fixed(kafka, model, good_orders, monkeypatch):
    class Serverless(AdminClient):
        def create_topics(self, topics, **options):
            if not topics[0].config.keys() <= SERVERLESS_SETTINGS:
                raise KafkaException(KafkaError(KafkaError.POLICY_VIOLATION))
            return super().create_topics(topics, **options)

    monkeypatch.setattr(cluster, "AdminClient", Serverless)
    topic = kafka.new_topic(config={"retention.ms": "-1"})
    kafka.send(topic, [encode(good_orders[0])])
    with watching(kafka, topic, model):  # it would refuse outputs with the broker's own retention
        assert len(kafka.reader(f"{topic}.repaired").wait_for(1)) == 1


@pytest.mark.parametrize("taken", ["gzip", "none"])
def test_a_broker_that_refuses_lz4_gets_a_compression_that_it_takes(kafka, model, good_orders, monkeypatch, taken):
    class EventHub(Producer):
        def __init__(self, settings):
            super().__init__(settings)
            self.codec = settings["compression.type"]

        def produce(self, *message):
            if self.codec != taken:
                raise KafkaException(KafkaError(KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT))
            super().produce(*message)

    monkeypatch.setattr(publisher, "Producer", EventHub)
    topic = kafka.new_topic()
    kafka.send(topic, [encode(good_orders[0])])
    with watching(kafka, topic, model):
        assert len(kafka.reader(f"{topic}.repaired").wait_for(1)) == 1


def test_the_iam_token_is_signed_for_the_brokers_region(monkeypatch):
    """Signing is local. That a broker gets the token is in test_security.py."""
    variables = {"ACCESS_KEY_ID": "TESTKEY", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_REGION", raising=False)
    settings = with_iam("boot-1.c1.kafka-serverless.eu-north-1.amazonaws.com:9098", {"sasl.mechanism": "AWS_MSK_IAM"})
    token, expiry = settings.pop("oauth_cb")("")
    assert settings == {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
    assert b"TESTKEY" in (signed := base64.urlsafe_b64decode(token + "==")) and b"eu-north-1" in signed
    assert 1e9 < expiry < 1e10
    with pytest.raises(InputError, match="set AWS_REGION"):
        with_iam("127.0.0.1:9098", {"sasl.mechanism": "AWS_MSK_IAM"})
