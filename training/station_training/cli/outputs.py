"""The options that name a file to write. A slip of the hand must not replace the user's data."""

import zipfile
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.errors import InputError


def _only_over_a_page(path: Path | None) -> Path | None:
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report would overwrite {path}, which is not a page. Give a name that ends in .html.")
    return path


def _only_over_a_bundle(path: Path) -> Path:
    if path.is_file() and path.stat().st_size and path.suffix != ".bundle" and not _holds_manifest(path):
        raise InputError(f"--out would overwrite {path}, which is not a bundle. Give a name that ends in .bundle.")
    return path


def _holds_manifest(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "manifest.json").exists()


ReportPath = Annotated[
    Path | None, Option(metavar="FILE.html", callback=_only_over_a_page, help="Write a report, as one page.")
]
BundlePath = Annotated[Path, Option(metavar="BUNDLE", callback=_only_over_a_bundle, help="The file to write.")]
BundleName = Annotated[str | None, Option(help="What `model =` refers to. Default: the stem of --out.")]
