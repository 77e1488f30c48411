"""The options that name a file to write, and the checks on them, which come before any work."""

import os
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.errors import InputError

ReportPath = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report, as one page.")]
BundlePath = Annotated[Path, Option(metavar="FILE.bundle", help="The file to write.")]
BundleName = Annotated[str | None, Option(help="What `model =` refers to. Default: the stem of --out.")]


def check_outputs(*inputs: str | Path | None, out: Path | None = None, report: Path | None = None) -> None:
    """Refuse an output that is also an input or another output, has another format's suffix, or cannot be written."""
    if out and report and _same_file(out, report):
        raise InputError(
            f"--report would overwrite the bundle {out}. Give it a name of its own, such as {out.stem}.html."
        )
    for option, path in {"--out": out, "--report": report}.items():
        if path is None:
            continue
        if any(_same_file(path, Path(each)) for each in inputs if each and Path(each).is_file()):
            raise InputError(f"{option} would overwrite {path}, which this command reads. Choose another name.")
        if _is_standard_output(path):
            raise InputError(f"{option} would overwrite {path}, where the printed results go. Choose another name.")
        if path.is_dir():
            raise InputError(f"{option} {path} is a folder. Name the file to write in it.")
        _check_can_write(option, path, path.parent)
    if out:
        _check_bundle_name(out)
    if report and report.suffix.lower() not in (".html", ".htm"):
        pdf = " For a PDF, print that page from a browser." if report.suffix.lower() == ".pdf" else ""
        raise InputError(
            f"--report {report}: a report is a web page. Give a name that ends in .html, "
            f"such as {report.with_suffix('.html')}.{pdf}"
        )


def check_output_folder(out: Path) -> None:
    """Refuse a folder for bundles that is a file, is named like one, or cannot be written."""
    named_like_a_file = out.suffix[1:].isalpha() and not out.is_dir()
    if named_like_a_file or out.is_file():
        raise InputError(f"--out {out}: this command writes a folder of bundles, not a file. Name a folder.")
    _check_can_write("--out", out, out)


def _check_bundle_name(out: Path) -> None:
    """A name without a suffix claims no other format, so it is taken unless something else already has it."""
    if out.suffix.lower() not in (".bundle", ""):
        raise InputError(
            f"--out {out}: a model is written as a bundle. Give a name that ends in .bundle, "
            f"such as {out.with_suffix('.bundle')}."
        )
    if not out.suffix and out.is_file() and out.stat().st_size and not _holds_manifest(out):
        raise InputError(f"--out would overwrite {out}, which is not a bundle. Give a name that ends in .bundle.")


def _check_can_write(option: str, path: Path, folder: Path) -> None:
    """`folder` need not exist yet, so the nearest one above it that does is checked."""
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        why = "may not be written to" if existing.is_dir() else "is not a folder"
        raise InputError(f"{option} {path}: cannot write there, because {existing} {why}. Choose another path.")


def _same_file(one: Path, other: Path) -> bool:
    """Through links too, and for files that are yet to be written."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):  # the file does not exist, or standard output is no file
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


def _holds_manifest(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "manifest.json").exists()
