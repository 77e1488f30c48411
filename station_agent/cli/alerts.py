"""station-agent alerts"""

from typing import Annotated

from typer import Argument, Context, Option

from station_agent.cli.config_option import ConfigPath, inherited, load
from station_agent.store import logs
from station_agent.terminal.app import new_app, note
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.normal_options import Normal, NormalAt, check_normal
from station_agent.terminal.tables import print_table

alerts = new_app(
    """List the open alerts, acknowledge one, or send a test.

    \b
    Example:
      station-agent alerts --history 20
    """,
    runs_alone=True,
)


@alerts.callback()
def show(
    context: Context,
    config: ConfigPath = None,
    history: Annotated[
        int, Option(min=0, metavar="N", help="The last N alert messages instead.", show_default=False)
    ] = 0,
    as_json: AsJson = False,
) -> None:
    context.obj = config
    if context.invoked_subcommand:
        return
    import msgspec

    from station_agent.alerts.state import Alert
    from station_agent.store.database import snapshot
    from station_agent.writer import health

    found = []
    if (database := load(config).database).exists():
        with snapshot(database) as db:
            past = [msgspec.json.decode(message, type=Alert) for message in logs.alert_history(db, history)]
            found = past if history else [alert for alert in health.alerts(db) if alert.state == "firing"]
    if as_json:
        print_json(found)
    elif found:
        rows = (
            (
                each.time,
                each.rule,
                each.severity,
                f"{each.state}, acknowledged" if each.acknowledged else each.state,
                each.message,
            )
            for each in found
        )
        print_table(("Time", "Rule", "Severity", "State", "Message"), rows)
    else:
        print("There has been no alert." if history else "No alert is open.")


@alerts.command()
def ack(
    context: Context,
    rule: Annotated[str, Argument(metavar="RULE")],
    normal: Normal = None,
    at: NormalAt = None,
    config: ConfigPath = None,
) -> None:
    """Acknowledge an open alert. It stays open, without reminders, until its cause ends.

    \b
    Example:
      station-agent alerts ack low_level
      station-agent alerts ack strange_water --normal
    """
    from station_agent.alerts.state import Alert
    from station_agent.commands.alerts import Acknowledge
    from station_agent.commands.control import submit
    from station_agent.commands.events import CallNormal

    loaded = load(inherited(context, config))
    check_normal(normal, at)
    if normal is not None:
        print(submit(loaded, CallNormal(rule=rule, at=at or "now", normal=normal), str))
        return
    alert = submit(loaded, Acknowledge(rule=rule), Alert)
    print(f"Acknowledged {alert.rule}, open since {alert.time}.")


@alerts.command()
def test(context: Context, config: ConfigPath = None) -> None:
    """Send a test alert along the way that real ones take.

    \b
    Example:
      station-agent alerts test
    """
    from station_agent.alerts.state import Alert
    from station_agent.commands.alerts import SendTestAlert
    from station_agent.commands.control import submit
    from station_agent.uplink import topics

    loaded = load(inherited(context, config))
    alert = submit(loaded, SendTestAlert(), Alert)
    if loaded.mqtt:
        topic = topics.full(loaded.station.id, topics.named(topics.ALERTS, alert.rule))
        print(f"Queued a test alert for {topic}. It leaves as soon as the agent has its broker.")
    else:
        print("Logged a test alert.")
        note("There is no [mqtt] table, so alerts stay on the station.")
