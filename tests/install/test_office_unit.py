import shutil
import subprocess
import sys

import pytest

from support.installation import SYSTEMD

UNIT = SYSTEMD / "station-office.service"

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def test_systemd_accepts_the_unit_and_its_exposure_is_under_2(tmp_path):
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace("/opt/station-office/bin/station-deploy", sys.executable))
    for arguments in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=19"]):
        done = subprocess.run(["systemd-analyze", *arguments, copy], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
