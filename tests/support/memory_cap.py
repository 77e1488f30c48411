"""Run an installed command with no more memory than a small station has to spare."""

import os
import resource
from functools import partial

from support.programs import run


def run_capped(megabytes, program, *arguments, **options):
    """The cap is on what the process may allocate, which is more than it comes to use."""
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
    # OpenBLAS sets a buffer aside for each core, so the cap would otherwise mean less on a larger machine.
    environment = options.pop("env", os.environ) | {"OPENBLAS_NUM_THREADS": "1"}
    return run(program, *arguments, preexec_fn=cap, env=environment, **options)
