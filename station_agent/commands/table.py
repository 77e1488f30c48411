"""Every request that the daemon's socket takes."""

from station_agent.commands.alerts import Acknowledge, SendTestAlert, ShowStatus
from station_agent.commands.corrections import Correct, RecordDip, UndoCorrection
from station_agent.commands.events import CallNormal
from station_agent.commands.importing import ApplyImport, FinishImports
from station_agent.commands.maintenance import EndMaintenance, StartMaintenance, UndoMaintenance
from station_agent.commands.models import Activate, RollBack
from station_agent.commands.probe import Probe
from station_agent.commands.rejections import Reject, UndoRejection

AnyRequest = (
    ShowStatus
    | Acknowledge
    | CallNormal
    | SendTestAlert
    | Activate
    | RollBack
    | ApplyImport
    | FinishImports
    | Probe
    | StartMaintenance
    | EndMaintenance
    | UndoMaintenance
    | Correct
    | UndoCorrection
    | RecordDip
    | Reject
    | UndoRejection
)
