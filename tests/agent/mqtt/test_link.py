"""Logins, TLS and access lists, against Mosquitto."""

import pytest

from support.broker import Broker, needs_mosquitto, password_file
from support.certificates import make_certificates
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import wait_until

pytestmark = needs_mosquitto

T0 = 1_767_225_600


def test_tls_with_a_password_that_is_first_wrong_and_never_shown(tmp_path, make_agent):
    ca, settings = make_certificates(tmp_path)
    passwords = password_file(tmp_path, s1="right-secret")
    with Broker(tmp_path, *settings, f"password_file {passwords}", anonymous=False) as broker:
        office = broker.client("stations/#", login=("s1", "right-secret"), ca_file=ca)
        (tmp_path / "secret").write_text("wrong-secret\n")
        mqtt = f'username = "s1"\npassword_file = "../secret"\nca_file = "{ca}"'
        agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker.url.replace("mqtt", "mqtts"), mqtt=mqtt).start()
        wait_until(lambda: "refused the login" in agent.log)

        (tmp_path / "secret").write_text("right-secret\n")
        office.expect("/status", online=True)
        for second in range(3000):
            office.publish(TOPIC, {"ts": T0 + second, "level": 28 - second / 5000}, wait=False)
        office.expect("low_level", state="firing")
        agent.wait_for_rows(3000)
        agent.stop()
    assert "(MQTT 5)" in agent.log
    assert "-secret" not in agent.log + str([message.payload for message in office.received])


@pytest.mark.parametrize(
    ("certificate", "trusted", "why"),
    [({}, False, "not accepted"), ({"days": -1}, True, "expired"), ({"address": "127.0.0.9"}, True, "mismatch")],
)
def test_a_certificate_that_cannot_be_trusted_is_refused_by_default(tmp_path, make_agent, certificate, trusted, why):
    ca, settings = make_certificates(tmp_path, **certificate)
    with Broker(tmp_path, *settings) as broker:
        agent = make_agent(broker=broker.url.replace("mqtt", "mqtts"), mqtt=f'ca_file = "{ca}"' * trusted).start()
        wait_until(lambda: why in agent.log, what=lambda: agent.log)
        assert "Connected" not in agent.log


def test_a_source_on_a_broker_of_its_own(tmp_path, broker, make_agent):
    with Broker(tmp_path) as field:
        office = broker.client("stations/#")
        field.client().publish(TOPIC, {"ts": T0, "level": 27.0}, retain=True)
        make_agent(SONDE + f'url = "{field.url}"', LEVEL, LOW_LEVEL, broker=broker).start()
        assert office.expect("low_level")["value"] == 27.0
