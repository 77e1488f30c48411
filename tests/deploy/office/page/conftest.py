import shutil

import pytest

from station_deploy.office.folder import Folder
from support.browser import browser, open_page  # noqa: F401
from support.office_folder import write_folder
from support.office_page import OfficePage


@pytest.fixture(scope="session")
def three_copies(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("copies"), days=9).path


@pytest.fixture
def folder(three_copies, tmp_path):
    """The path of a folder with well-001, well-002 and river-001."""
    return shutil.copytree(three_copies, tmp_path / "office")


@pytest.fixture
def serve():
    pages = []

    def served(path, network=None):
        pages.append(OfficePage(Folder(path), network))
        return pages[-1]

    yield served
    for page in pages:
        page.close()
