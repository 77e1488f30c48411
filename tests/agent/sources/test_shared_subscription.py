import subprocess

from support.broker import needs_mosquitto
from support.programs import command_line
from support.waiting import wait_until

SHARED = """
[sources.wells]
type = "mqtt"
topic = "$share/stations/wells/+"
[channels.level]
source = "wells"
device = "a"
field = "level"
"""


@needs_mosquitto
def test_a_shared_subscription_gets_every_message_while_probed_and_while_away(broker, make_agent):
    office = broker.client("stations/s1/status")
    agent = make_agent(SHARED, broker=broker).start()
    office.expect("/status", online=True)
    sent = []

    def send():
        sent.append(len(sent))
        office.publish("wells/a", {"level": sent[-1]})

    arguments = command_line("station-agent", "probe", "wells", "-c", agent.config)
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as probe:
        wait_until(lambda: send() or probe.poll() is not None)
    assert probe.returncode == 0
    office.publish("wells/b", {"level": 99})
    wait_until(lambda: "no channel has device = 'b'" in agent.log)
    assert agent.status()["counters"]["unused_messages"] == 1

    agent.stop()
    send()
    agent.start()
    agent.wait_for_rows(len(sent))
    assert agent.values("level") == sent
