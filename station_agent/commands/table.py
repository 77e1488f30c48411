"""Every request that the daemon's socket takes."""

from station_agent.commands.alerts import Acknowledge, SendTestAlert, ShowStatus
from station_agent.commands.models import Activate, RollBack

AnyRequest = ShowStatus | Acknowledge | SendTestAlert | Activate | RollBack
