"""Run the installed commands as a user does."""

import subprocess
import sys
from pathlib import Path


def command_line(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run(program, *arguments, expect=0, **options):
    done = subprocess.run(command_line(program, *arguments), capture_output=True, text=True, **options)
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done
