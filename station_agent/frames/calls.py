"""One call of a Python function: its frames as files for the reader, and its remarks as warnings."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from station_agent.errors import InputError, Remark, StationError
from station_agent.files.headings import with_unit

if TYPE_CHECKING:
    import pandas as pd

_CALLER = 4  # up from the warning: this generator, contextlib, the function, and then the user's line
_KINDS_OF_TIME = ("date", "datetime", "period")


class Call:
    def __init__(self, folder: Path) -> None:
        try:
            import pandas
        except ImportError:
            raise ModuleNotFoundError(
                "station_agent's Python functions need pandas. In the project's folder, run: pip install '.[pandas]'",
                name="pandas",
            ) from None
        self.pandas = pandas
        self.out = io.StringIO()
        self.remarks: list[str] = []
        self._folder = folder

    def file(self, table: pd.DataFrame | pd.Series | str | PathLike[str], called: str) -> Path:
        """A path as it is, or a frame saved as CSV, with the units of its `attrs` in the headings."""
        if isinstance(table, str | PathLike):
            return Path(table)
        if not isinstance(table, self.pandas.DataFrame | self.pandas.Series):
            raise InputError(f"The {called} is a {type(table).__name__}. Give a pandas DataFrame, or a file's path.")
        frame, units = self.flat(table), table.attrs.get("units", {})
        if frame.empty:
            raise InputError(f"The {called} is empty.")
        path = self._folder / f"the {called}"
        headings = [" ".join(with_unit(str(name), units.get(name)).split()) for name in frame.columns]
        frame = frame.replace(r"[\r\n]", " ", regex=True)  # so that each row is one line
        frame.to_csv(path, header=headings, index=False, encoding="utf-8")
        return path

    def flat(self, table: pd.DataFrame | pd.Series) -> pd.DataFrame:
        """The frame with its index as columns, unless that only numbers the rows."""
        frame = table.to_frame() if isinstance(table, self.pandas.Series) else table
        if frame.columns.nlevels > 1:
            raise InputError("The frame has several levels of column names. Give each column one name.")
        index = frame.index.to_frame(index=False)
        for at, name in reversed(list(enumerate(frame.index.names))):
            level = index.iloc[:, at]
            if name in frame.columns or (name is None and level.dtype.kind in "iuf"):
                continue
            frame = frame.copy(deep=False)
            is_time = level.dtype.kind == "M" or self.pandas.api.types.infer_dtype(level) in _KINDS_OF_TIME
            frame.insert(0, name or ("time" if is_time and "time" not in frame else "index"), level.array, True)
        return frame

    def result(self, **options: Any) -> pd.DataFrame:
        """What was written to `out`."""
        self.out.seek(0)
        return self.pandas.read_csv(self.out, keep_default_na=False, na_values=[""], **options)

    def worded(self, message: str) -> str:
        return message.replace(f"{self._folder}/", "").replace(f"{self._folder}\\", "")


@contextmanager
def calling() -> Iterator[Call]:
    with TemporaryDirectory() as folder:
        call = Call(Path(folder))
        try:
            yield call
        except StationError as error:
            raise type(error)(call.worded(str(error))) from None
    for remark in dict.fromkeys(call.remarks):
        warnings.warn(call.worded(remark), Remark, stacklevel=_CALLER)
