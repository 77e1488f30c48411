"""Commands run with sudo, on a data folder that belongs to the agent's user."""

import os
from contextlib import suppress
from pathlib import Path


def give_to_agent(data_dir: Path) -> None:
    """What a command run with sudo has put in the data folder must belong to the agent's user."""
    if os.geteuid() != 0 or not data_dir.is_dir() or (owner := data_dir.stat()).st_uid == 0:
        return
    for _, folders, files, parent in os.fwalk(data_dir):
        for name in folders + files:
            with suppress(FileNotFoundError):
                found = os.stat(name, dir_fd=parent, follow_symlinks=False)
                if found.st_uid == 0 and (name in folders or found.st_nlink == 1):
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)
