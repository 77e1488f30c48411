"""The names of the alerts that need no rule. Each holds a dot, which a rule's name cannot."""

# These go on with the name of a source, a channel, a forecast, a job and a model.
SILENT = "silent."
FAILED = "failed."
UNSKILLED = "unskilled."
JOB_FAILED = "job."
ROLLED_BACK = "rolled_back."

DISK_LOW = "system.disk_low"
UNWRITABLE = "system.unwritable"
DAMAGED = "system.damaged"
TEST = "system.test"
