"""Secured listeners of a real broker, and a secured registry."""

import json
import ssl
import time
from types import SimpleNamespace

import pytest
import trustme
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization as pem

from dqwatch.monitor.demo.orders import in_cents
from tests.helpers import assert_refused, dqwatch, encode
from tests.kafka.harness.broker import Broker
from tests.kafka.harness.client import Kafka, watching
from tests.processes import free_port
from tests.registry import Registry, unsigned_token
from tests.serialisers import serialiser

PASSWORD = "correct-horse"
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def keys(authority, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    client = authority.issue_cert("dq.test")
    client.private_key_pem.write_to_path(folder / "client.key")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "password").write_text(PASSWORD + "\n")
    return folder


@pytest.fixture(scope="module")
def secured(can_start_kafka, authority, keys):
    """A plain client of the broker, and the addresses of its other listeners."""
    server = authority.issue_cert("127.0.0.1")
    key = pem.load_pem_private_key(server.private_key_pem.bytes(), None)
    key = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    (keys / "server.pem").write_bytes(key + server.cert_chain_pems[0].bytes())
    addresses = {name: f"127.0.0.1:{free_port()}" for name in ("SSL", "SASL_SSL")}
    logins = {
        "plain": f'plain.PlainLoginModule required user_dq="{PASSWORD}"',
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
    }
    settings = {
        "more.listeners": [f"{name}://{address}" for name, address in addresses.items()],
        **{f"ssl.{store}.type": "PEM" for store in ("keystore", "truststore")},
        "ssl.keystore.location": keys / "server.pem",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        **{f"listener.name.sasl_ssl.{name}.sasl.jaas.config": f"{MODULES}.{login};" for name, login in logins.items()},
    }
    with Broker(keys, settings) as broker:
        kafka = Kafka(broker.address)
        user = UserScramCredentialUpsertion(
            "dq", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        kafka.admin.alter_user_scram_credentials([user])["dq"].result(60)
        yield kafka, addresses


def settings_for(login, keys, token_url=""):
    """The listener, options and variables."""
    sasl = {"sasl.mechanism": login, "sasl.username": "dq"}
    oauth = {"method": "oidc", "client.id": "dq", "token.endpoint.url": token_url}
    properties, variables = {
        "mTLS": ({"ssl.certificate.location": keys / "client.pem", "ssl.key.location": keys / "client.key"}, {}),
        "PLAIN": (sasl, {"DQWATCH_KAFKA_SASL_PASSWORD": PASSWORD}),
        "SCRAM-SHA-512": (sasl, {"DQWATCH_KAFKA_SASL_PASSWORD_FILE": keys / "password"}),
        "OAUTHBEARER": (
            {"sasl.mechanism": login, **{f"sasl.oauthbearer.{name}": value for name, value in oauth.items()}},
            {"DQWATCH_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET": "client-secret"},
        ),
    }[login]
    listener = "SSL" if login == "mTLS" else "SASL_SSL"
    properties |= {"security.protocol": listener, "ssl.ca.location": keys / "ca.pem"}
    return listener, [f"-X{name}={value}" for name, value in properties.items()], variables


@pytest.mark.parametrize("login", ["mTLS", "PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_each_login_works_and_no_secret_or_value_is_told(secured, keys, start_monitor, good_orders, login):
    (kafka, addresses), orders = secured, [in_cents(o) | {"product": "private"} for o in good_orders[:100]]
    topic = kafka.new_topic()
    kafka.send(topic, [*map(encode, orders), b"private"])
    with Registry() as tokens:
        listener, options, variables = settings_for(login, keys, f"{tokens.url}/token")
        monitor = start_monitor(kafka, topic, "--brokers", addresses[listener], "--verbose", *options, env=variables)
        assert len(kafka.reader(f"{topic}.repaired").wait_for(100)) == 100
        told = json.dumps(kafka.reader(f"{topic}.alerts").events(1)) + monitor.get("/metrics")[1]
        assert monitor.stop() == 0
    told += monitor.log.read_text()
    assert not [text for text in (PASSWORD, "client-secret", tokens.token, "private", "ord-") if text in told]


def test_iam_logs_in_with_the_signers_token(secured, keys, model, good_orders, monkeypatch):
    """The broker takes an unsigned token, in place of the signed request that MSK would check with AWS."""
    (kafka, addresses), expiry = secured, 1000 * (time.time() + 900)
    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", lambda region: (unsigned_token(), expiry))
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    topic, properties = kafka.new_topic(), {"sasl.mechanism": "AWS_MSK_IAM", "ssl.ca.location": str(keys / "ca.pem")}
    kafka.send(topic, [encode(good_orders[0])])
    with watching(SimpleNamespace(brokers=addresses["SASL_SSL"]), topic, model, properties):
        assert len(kafka.reader(f"{topic}.repaired").wait_for(1)) == 1


@pytest.mark.parametrize(
    ("login", "change", "cause"),
    [
        ("SCRAM-SHA-512", "sasl.password=wrong-horse", "invalid credentials"),
        ("SCRAM-SHA-512", "ssl.ca.location=OTHER", "certificate verify failed"),
        ("OAUTHBEARER", "sasl.oauthbearer.client.secret=wrong-horse", "invalid_client"),
    ],
)
def test_a_wrong_secret_gives_a_one_line_cause(secured, keys, model_path, monkeypatch, login, change, cause):
    trustme.CA().cert_pem.write_to_path(keys / "other.pem")
    with Registry() as tokens:
        listener, options, variables = settings_for(login, keys, f"{tokens.url}/token")
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        options += ["-X", change.replace("OTHER", str(keys / "other.pem")), "--metrics-port", 0]
        done = dqwatch("run", model_path, "--brokers", secured[1][listener], "--topic", "orders", *options)
    assert_refused(done, cause, status=3)
    assert "horse" not in done.stderr


@pytest.mark.parametrize("login", ["basic", "oauth", "wrong"])
def test_a_registry_behind_mutual_tls_and_a_login(secured, authority, keys, start_monitor, good_orders, login):
    kafka, tls = secured[0], ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Registry() as plain, Registry(tls) as registry:
        topic, body = kafka.new_topic(), serialiser("avro", plain.url)(good_orders[0])
        kafka.send(topic, [body])
        registry.schemas = plain.schemas
        registry.authorization = f"Bearer {plain.token}" if login == "oauth" else "Basic ZHE6c2VzYW1l"
        (keys / "user").write_text("dq:sesame" if login == "basic" else "dq:barley")
        oauth = {
            "credentials.source": "OAUTHBEARER",
            "client.id": "dq",
            "client.secret": "client-secret",
            "scope": "registry",
            "issuer.endpoint.url": f"{plain.url}/token",
        }
        properties = {
            "ssl.ca.location": keys / "ca.pem",
            "ssl.certificate.location": keys / "client.pem",
            "ssl.key.location": keys / "client.key",
        }
        properties |= {f"bearer.auth.{name}": value for name, value in oauth.items() if login == "oauth"}
        options = [f"--registry-property={name}={value}" for name, value in properties.items()]
        variables = {} if login == "oauth" else {"DQWATCH_REGISTRY_PROPERTY_BASIC_AUTH_USER_INFO_FILE": keys / "user"}
        monitor = start_monitor(kafka, topic, "--registry", registry.url, *options, env=variables)
        if login == "wrong":
            assert monitor.process.wait(90) == 3
            assert "answers HTTP 401 for schema 1: check its credentials" in monitor.log.read_text()
        else:
            assert [message.value() for message in kafka.reader(f"{topic}.repaired").wait_for(1)] == [body]
        assert not [text for text in ("sesame", "barley", "client-secret") if text in monitor.log.read_text()]
