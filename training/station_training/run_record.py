"""What one run of a command was given and what it told the user, kept so that its report can repeat both."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field

from station_agent.terminal.app import note

_MOST_SITES_NAMED = 5


class RunRecord(Struct, kw_only=True):
    command: str = ""  # with the options that the user gave
    defaults: str = ""  # the other options that had a value
    data: str = ""
    site: str = ""
    remarks: list[str] = field(default_factory=list)  # on how the data were read
    warnings: list[str] = field(default_factory=list)  # reasons not to trust the result

    def remark(self, *sentences: str) -> None:
        """Print these now, and keep them for the report."""
        for sentence in sentences:
            note(sentence)
        self.remarks += sentences

    def warn(self, *sentences: str) -> None:
        """Print these now as warnings, and keep them for the top of the report."""
        for sentence in sentences:
            note(f"Warning: {sentence}")
        self.warnings += sentences

    def describe_data(self, path: str | Path, extent: str, times: Iterable[str] = ()) -> None:
        """`extent` says how much of the file was used, and `times` are those rows' times in ISO 8601."""
        days = sorted({time[:10] for time in times})
        period = [" to ".join(dict.fromkeys([days[0], days[-1]]))] if days else []
        self.data = ", ".join([f"{Path(path).name}: {extent}", *period])

    def name_sites(self, names: Iterable[str]) -> None:
        sites = [name for name in dict.fromkeys(names) if name]
        if len(sites) > _MOST_SITES_NAMED:
            self.site = f"{len(sites):,} sites: {', '.join(sites[:_MOST_SITES_NAMED])} and others"
        else:
            self.site = ", ".join(sites)
