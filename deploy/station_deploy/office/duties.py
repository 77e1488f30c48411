"""The service's background duties."""

# By name: "module:function". The function takes a `Duty`, and is called once before the service connects. What it
# raises there ends the start. It returns the duty's `Work`, or None if there is nothing to do. The work runs on a
# thread of its own until `duty.stop` is set. If it ends sooner, that is a problem, and it is called again.
# It is also one if `duty.pulse` stops.
DUTIES: dict[str, str] = {
    "page": "station_deploy.office.page.app:start",
    "edits": "station_deploy.office.edits:send_edits",
    "report": "station_deploy.office.report.schedule:start",
    "feeds": "station_deploy.office.feeds.duty:start",
}
