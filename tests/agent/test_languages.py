"""Texts in two languages, and that no problem is written in English alone."""

import ast
import pickle
import re
import socket
import sqlite3
from pathlib import Path

import pytest

import station_agent
from station_agent.child import Child, ChildFailed
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, clause, text_of, worded, zh
from station_agent.models.archive import read_manifest
from station_agent.store.daily import read_daily
from support import child_work

PACKAGE = Path(station_agent.__file__).parent
CHINESE = re.compile("[\u4e00-\u9fff]")
PHRASE = re.compile(r"[a-z]{2,} [a-z]{2,}")

# The ways into a status's problems and an alert's cause.
TOLD_ERRORS = {"SourceError", "LineLost", "NoAnswer", "Unsettled", "_Spoilt", "BadPayload", "ChildStopped", "Damaged"}
TOLD_ERRORS |= {"ConnectionError", "TimeoutError", "_Refused", "OperationalError", "HeldOpen"}
TELLERS = {"complain", "_complain", "report", "_report", "rejected", "_blame", "_refuse", "_accepted", "_retry_later"}
TELLING_FOLDERS = {"sources", "mqtt", "uplink", "daemon", "writer", "alerts", "jobs", "remote", "store", "child.py"}
EVERY_ERROR_IS_TOLD = {"models/archive.py", "writer/model_fit.py", "config/keys.py", "remote/signature_queue.py"}


@pytest.fixture(scope="module")
def modules():
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def own_words(node):
    """The literal words in an expression, apart from those inside a call such as Text(...)."""
    if isinstance(node, ast.Call | ast.FormattedValue):
        return ""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return "".join(map(own_words, ast.iter_child_nodes(node)))


def told(tree, every_error=False):
    """The expressions whose words reach an operator as a problem or a cause."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call) and every_error:
            yield from node.exc.args
        elif isinstance(node, ast.Call):
            collects = isinstance(node.func, ast.Attribute) and "problems" in name_of(node.func.value)
            if collects or name_of(node.func) in TOLD_ERRORS | TELLERS:
                yield from node.args
            yield from (each.value for each in node.keywords if each.arg == "cause")
        elif isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if "problem" in name_of(target.value if isinstance(target, ast.Subscript) else target):
                yield node.value


def english_only(tree, every_error=False):
    return [own_words(each) for each in told(tree, every_error) if PHRASE.search(own_words(each))]


def test_no_problem_is_written_in_english_alone(modules):
    telling = [name for name in modules if name.split("/")[0] in TELLING_FOLDERS]
    names = {*telling, *EVERY_ERROR_IS_TOLD, "importing/watching.py"}
    found = {name: english_only(modules[name], name in EVERY_ERROR_IS_TOLD) for name in names}
    assert {name: texts for name, texts in found.items() if texts} == {}, "Write these as Text(english, chinese)"


@pytest.mark.parametrize(
    "code",
    [
        'raise SourceError(f"{name} is on fire.")',
        'self.problems[name] = "it is on fire"',
        'problems += [f"{each} is on fire." for each in links]',
        'picker.problems.append("it is on fire" if hot else Text("cold", "冷"))',
        'station.complain(name, "bad_values", "it is on fire")',
        'alerts.say("job_failed", cause="it is on fire")',
    ],
)
def test_that_check_finds_a_new_problem_without_chinese(code):
    assert len(english_only(ast.parse(code))) == 1


def test_the_chinese_of_every_text_is_chinese_and_is_filled_in(modules):
    calls = [(name, node) for name, tree in modules.items() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    texts = [(name, *call.args) for name, call in calls if name_of(call.func) == "Text" and len(call.args) == 2]
    assert len(texts) > 100
    for name, english, chinese in texts:
        if PHRASE.search(own_words(english)):
            assert CHINESE.search(own_words(chinese)), f"{name}:{chinese.lineno}"
            assert isinstance(chinese, ast.JoinedStr) or not isinstance(english, ast.JoinedStr), (
                f"{name}:{chinese.lineno}"
            )


def test_a_text_is_english_until_a_language_is_picked():
    text = Text("It is dry.", "已干涸。")
    assert (text, f"{text}", str(InputError(text))) == ("It is dry.",) * 3
    assert (worded(text, "zh"), type(worded(text, "en"))) == ("已干涸。", str)
    assert (clause(InputError(text)), clause(InputError(text)).zh) == ("It is dry", "已干涸")
    assert pickle.loads(pickle.dumps(text)).zh == "已干涸。"
    assert zh(InputError("only English")) == "only English"


def failure(action):
    with pytest.raises((OSError, sqlite3.Error, StationError)) as caught:
        action()
    return text_of(caught.value)


def test_the_systems_own_errors(tmp_path):
    assert failure((tmp_path / "a").read_text).zh == f"{tmp_path / 'a'}：文件或目录不存在"
    assert failure(lambda: Path("/dev/full").write_text("x")).zh == "磁盘已满"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert failure(lambda: socket.create_connection(closed.getsockname())).zh == "连接被拒绝"
    assert zh(OSError(1, "[SSL] wrong version number")) == "[SSL] wrong version number"  # 1 is not EPERM here


def test_sqlites_own_errors(tmp_path):
    path = tmp_path / "a.db"
    one, other = (sqlite3.connect(path, timeout=0, isolation_level=None) for _ in range(2))
    reader = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    one.executescript("CREATE TABLE t (x); PRAGMA max_page_count = 2")
    assert failure(lambda: one.execute("INSERT INTO t VALUES (zeroblob(99999))")).zh == "磁盘已满"
    assert failure(lambda: reader.execute("CREATE TABLE u (x)")).zh == "数据库为只读"
    one.execute("BEGIN IMMEDIATE")
    locked = failure(lambda: other.execute("BEGIN IMMEDIATE"))
    assert (locked, locked.zh) == ("database is locked", "数据库被锁定")
    for db in (one, other, reader):
        db.close()


def test_chinese_crosses_from_a_child(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(child_work.__file__).parents[1]))
    junk = tmp_path / "junk"
    junk.write_bytes(b"junk" * 999)
    refusal = failure(lambda: Child(60).run(read_manifest, junk))
    assert "cut short" in refusal
    assert "不是可用的模型包：文件不完整" in refusal.zh
    assert "该文件不是数据库" in failure(lambda: Child(60).run(read_daily, junk, ["level"], "00:00")).zh
    assert failure(lambda: Child(60, memory_mb=100).run(child_work.allocate, 200)).zh == "内存不足"
    with pytest.raises(ChildFailed, match=r"^TypeError") as crash:
        Child(60).run(child_work.allocate, None)
    assert zh(crash.value).startswith("程序内部出错（TypeError")
