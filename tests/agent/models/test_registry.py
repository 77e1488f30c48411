import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from station_agent.errors import InputError, StationError
from station_agent.models.archive import read_manifest
from station_agent.models.bundle import self_test
from station_agent.models.registry import EARLIER_KEPT, WAITING_KEPT, History, Registry
from support.bundles import install, make_bundle


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return [make_bundle(folder / f"{seed}.bundle", name="level", seed=seed) for seed in range(12)]


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "models")


@pytest.fixture
def versions(registry, bundles):
    """Three installed versions, oldest first."""
    return [install(registry, path).version for path in bundles[:3]]


def test_an_added_bundle_waits_until_it_is_activated(registry, bundles):
    manifest = registry.add(bundles[0])
    assert (registry.names(), registry.active("level"), registry.history("level")) == ([], None, History())
    registry.activate("level", manifest.version)
    assert (registry.names(), registry.active("level")) == (["level"], manifest)
    assert registry.active_path("level").read_bytes() == bundles[0].read_bytes()


def test_discarding_deletes_only_a_version_that_is_not_kept(registry, bundles, versions):
    for version in (*versions, registry.add(bundles[3]).version):
        registry.discard("level", version)
    assert {path.stem for path in registry.folder.glob("*/*.bundle")} == set(versions)


def test_installing_again_does_not_make_a_version_its_own_predecessor(registry, bundles, versions):
    install(registry, bundles[2])
    assert registry.history("level") == History(versions[2], (versions[1], versions[0]))


def test_each_rollback_goes_further_back(registry, versions):
    assert [registry.rollback("level").version for _ in range(2)] == [versions[1], versions[0]]
    with pytest.raises(InputError, match="no earlier version"):
        registry.rollback("level")
    with pytest.raises(InputError, match="Did you mean 'level'"):
        registry.rollback("levle")


def test_a_rollback_to_a_named_version_can_be_repeated(registry, versions):
    assert [registry.rollback("level", versions[1]).version for _ in range(2)] == [versions[1]] * 2
    with pytest.raises(InputError, match=f"Earlier versions: {versions[0]}"):
        registry.rollback("level", "../other")


def test_a_failed_version_is_left_and_not_returned_to(registry, bundles, versions):
    assert registry.mark_failed("level", versions[1]) is None
    assert registry.mark_failed("level", versions[2]).version == versions[0]
    with pytest.raises(InputError, match="failed when it ran"):
        registry.rollback("level", versions[1])
    install(registry, bundles[1])
    assert registry.history("level") == History(versions[1], (versions[0],), (versions[2],))


def test_the_only_version_stays_active_when_it_fails(registry, bundles):
    manifest = install(registry, bundles[0])
    assert registry.mark_failed("level", manifest.version) is None
    assert registry.history("level") == History(manifest.version)
    install(registry, bundles[1])
    assert registry.history("level").earlier == (manifest.version,)


def test_a_rollback_passes_over_a_damaged_file(registry, versions):
    registry.path("level", versions[1]).write_bytes(b"worn card")
    assert registry.rollback("level").version == versions[0]


def test_installing_cures_a_damaged_history(registry, bundles, versions):
    (registry.folder / "level" / "history.json").write_bytes(b"\xff")
    with pytest.raises(StationError, match="Install the model 'level' again"):
        registry.active("level")
    assert install(registry, bundles[3]) == registry.active("level")


def test_the_folder_does_not_grow_without_limit(registry, bundles):
    versions = [install(registry, path).version for path in bundles]
    assert registry.history("level").earlier == tuple(versions[-2::-1][:EARLIER_KEPT])
    assert len(list(registry.folder.glob("*/*.bundle"))) == 1 + EARLIER_KEPT + WAITING_KEPT


def test_installs_at_the_same_time_are_all_recorded(registry, bundles):
    with ThreadPoolExecutor(3) as pool:
        installed = {manifest.version for manifest in pool.map(partial(install, registry), bundles[:6])}
    history = registry.history("level")
    assert {history.active, *history.earlier} == installed


@pytest.mark.parametrize("name", ["", ".", "..", "../up", "a/b", "a\\b", "a\0", "a\n", " a", "泉" * 61])
def test_a_name_that_is_no_folder_name_is_refused(registry, name):
    with pytest.raises(InputError, match="cannot be a model's name"):
        registry.active_path(name)


def test_any_ordinary_name_works(registry, tmp_path):
    install(registry, make_bundle(tmp_path / "趵突泉 (v1.2).bundle"))
    assert registry.names() == ["趵突泉 (v1.2)"]


# Runs the change once for each line of it, on a fresh copy of the folder, and is killed as it reaches that line.
KILLED_AT_EACH_LINE = """
import itertools, os, pathlib, shutil, signal, sys
from station_agent.models.registry import Registry
folder, bundle = map(pathlib.Path, sys.argv[1:])

def watch(frame, event, argument):
    if frame.f_code.co_filename.endswith(("registry.py", "durable.py")):
        if event == "line" and next(lines) == stop:
            os.kill(os.getpid(), signal.SIGKILL)
        return watch

for stop in itertools.count():
    registry, lines = Registry(shutil.copytree(folder, folder.with_name(f"models-{stop}"))), itertools.count()
    if not os.fork():
        sys.settrace(watch)
        registry.activate("level", registry.add(bundle).version)
        os._exit(0)
    if not os.WIFSIGNALED(status := os.wait()[1]):
        sys.exit(os.waitstatus_to_exitcode(status))
"""


def test_a_kill_at_any_line_of_an_install_leaves_a_working_model(registry, bundles):
    old, new = install(registry, bundles[0]), read_manifest(bundles[1])
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_LINE, registry.folder, bundles[1]], check=True)
    survivors = [Registry(folder) for folder in registry.folder.parent.glob("models-*")]
    assert len(survivors) > 50
    assert {self_test(each.active_path("level")).version for each in survivors} == {old.version, new.version}
    for each in survivors:
        install(each, bundles[1])
        assert each.history("level") == History(new.version, (old.version,))
        assert not list(each.folder.glob("*/.*"))
