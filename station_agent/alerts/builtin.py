"""The names of the alerts that need no rule. Each holds a dot, which a rule's name cannot."""

# Each of these is followed by a name.
SILENT = "silent."  # a source's
CLOCK = "clock."  # a source's
FAILED = "failed."  # a channel's
FLAT = "flat."  # a channel's
BLIND = "blind."  # a rule's
UNSKILLED = "unskilled."  # a forecast's
JOB_FAILED = "job."  # a grade's or a forecast's
ROLLED_BACK = "rolled_back."  # a model's

DISK_LOW = "system.disk_low"
UNWRITABLE = "system.unwritable"
DAMAGED = "system.damaged"
MESSAGES_LOST = "system.messages_lost"
TAKEN_OVER = "system.taken_over"
NO_WEATHER = "system.no_weather"
TEST = "system.test"

# These tell of something that has happened, so nothing but an acknowledgement ends them.
ENDED_BY_ACKNOWLEDGING = (DAMAGED, MESSAGES_LOST)
