"""Where the peers are installed, each apart from the project and from the others."""

import subprocess
import sys
from functools import cache
from pathlib import Path

PEERS = Path(__file__).resolve().parent / ".peers"


@cache
def python_with(name: str, *packages: str) -> Path:
    python = PEERS / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *packages], check=True)
    return python
