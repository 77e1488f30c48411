"""Every benchmark, one after another, so that each has the machine to itself.

python -m benchmarks [NAME ...]
"""

import os
import subprocess
import sys

BENCHMARKS = {
    "ingest": [],
    "card": [],
    "wide": [],
    "page": [],
    "commands": [],
    "importing": [],
    "files": [],
    "checks": [],
    "grading": [],
    "grader_accuracy": ["--speed"],
    "optimizers": [],
    "forecast_skill": ["--peers"],
    "forecast_cases": [],
    "long_range": ["--peers"],
    "events": [],
    "events_daemon": [],
    "fleet": [],
    "feeds": [],
    "office": [],
    "serve": [],
}

# Without stored byte code every command would compile the package anew, which no installed one does.
environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
failed = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *BENCHMARKS.get(name, [])], env=environment
    ).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
