"""Who may change something through the page. The real server, with no service behind it."""

import json
import threading
from contextlib import contextmanager

import pytest

from station_agent.errors import InputError
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_deploy.keys import Signer, write_keys
from station_deploy.office.duty import Duty
from station_deploy.office.edits import edits_of
from station_deploy.office.folder import Folder
from station_deploy.office.page import app, login
from support.office_folder import network_of, write_copy
from support.page import fetch, fetch_json
from support.waiting import free_port

PASSWORD = "水位 long enough"
EDITOR = '[editors.duty]\npassword_file = "duty.password"\n'
STRETCH = {"station": "new", "channel": "level", "start_ms": now_ms() - HOUR_MS, "stop_ms": now_ms(), "note": "ice"}
REJECT = {"do": "reject"} | STRETCH
CHANGES = {
    "send": REJECT,
    "withdraw": {"id": "x"},
    "dismiss": {"id": "x"},
    "month": {"station": "new", "month": "2026-01", "state": "approved", "seen": ""},
}


class Visitor:
    def __init__(self, duty, port):
        self.network, self.port, self.headers = duty.network, port, {}
        self.requests = edits_of(duty.folder, duty.network).requests

    def post(self, path, body, **headers):
        headers = {"Content-Type": "application/json"} | self.headers | headers
        sent = {name: value for name, value in headers.items() if value is not None}
        return fetch(self.port, f"/review/{path}", headers=sent, method="POST", body=json.dumps(body))

    def log_in(self, name="duty", password=PASSWORD):
        answer = self.post("login", {"name": name, "password": password})
        if answer.status == 200:
            self.headers["Cookie"] = answer.getheader("Set-Cookie").partition(";")[0]
            state = json.loads(fetch(self.port, "/review/state", headers=self.headers).body)
            self.headers[login.TOKEN_HEADER] = state["token"]
        return answer


@contextmanager
def serving(path, settings):
    write_copy(path, "new", days=1)
    write_copy(path, "old", days=1, described=False)
    (path / "office.toml").write_text(settings)
    (path / "duty.password").write_text(PASSWORD + "\r\n", encoding="utf-8-sig")
    folder, port = Folder(path), free_port()
    network = network_of(folder, Signer(write_keys(path / "keys")[0], DAY_MS))
    duty = Duty("page", folder, network, threading.Event(), f"127.0.0.1:{port}")
    (thread := threading.Thread(target=app.start(duty))).start()
    try:
        yield Visitor(duty, port)
    finally:
        duty.stop.set()
        duty.wake()
        thread.join()


@pytest.fixture
def visitor(tmp_path):
    with serving(tmp_path, EDITOR) as serving_:
        yield serving_


def test_editing_is_off_by_default_and_says_why(tmp_path):
    with serving(tmp_path, "") as visitor:
        assert "[editors.NAME]" in fetch_json(visitor.port, "/review/state/new")["edits_off"]["en"]
        assert visitor.log_in("", "").status == 403
        assert {visitor.post(path, body).status for path, body in CHANGES.items()} == {403}


def test_a_change_needs_the_cookie_the_token_json_and_the_own_site(visitor):
    cookie = visitor.log_in(" Duty ").getheader("Set-Cookie").lower()
    assert "httponly" in cookie and "samesite=strict" in cookie
    assert fetch_json(visitor.port, "/review/state")["token"] is None
    for headers in (
        {"Cookie": None},
        {login.TOKEN_HEADER: None},
        {login.TOKEN_HEADER: "é"},
        {"Content-Type": "text/plain"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert {visitor.post(path, body, **headers).status for path, body in CHANGES.items()} == {403}, headers
    assert not visitor.requests()
    assert visitor.post("send", REJECT, Origin=f"http://127.0.0.1:{visitor.port}").status == 200
    assert [each.action.by for each in visitor.requests()] == ["duty"]
    visitor.post("logout", {})
    assert visitor.post("send", REJECT).status == 403


def test_a_login_ends_by_itself(visitor, monkeypatch):
    monkeypatch.setattr(login, "LASTS_S", 0)
    assert visitor.log_in().status == 200 and b"Log in first" in visitor.post("send", REJECT).body


@pytest.mark.parametrize("name", ["duty", "nobody"])
def test_guessing_is_turned_away(visitor, name):
    assert [visitor.log_in(name, f"guess {n}").status for n in range(7)] == [403] * 5 + [429] * 2
    assert visitor.log_in(name).status == 429


def test_what_cannot_work_is_refused_with_its_reason(visitor):
    visitor.log_in()
    for change, status, why in (
        ({"station": "old"}, 403, "Upgrade it"),
        ({"station": "../new"}, 404, "no copy"),
        ({"channel": "lvl"}, 400, "no longer has a channel"),
        ({"note": " "}, 400, "Give the reason"),
        ({"note": "x" * 1001}, 400, "Shorten"),
        ({"start_ms": 10**18}, 400, "cannot be read"),
        ({"stop_ms": 0}, 400, "ends before it begins"),
        ({"do": "correct"}, 400, "other than 0"),
        ({"do": "config"}, 400, "cannot be read"),
    ):
        answer = visitor.post("send", REJECT | change)
        assert (answer.status, why in answer.body.decode()) == (status, True), answer.body
    assert b"no longer open" in visitor.post("send", {"do": "ack", "station": "new", "rule": "r", "episode": "e"}).body
    visitor.network.set_copy("new", may_write=False)
    assert b"may only read" in visitor.post("send", REJECT).body and not visitor.requests()
    assert "may only read" in fetch_json(visitor.port, "/review/state/new")["edits_off"]["en"]


def test_an_editor_may_not_have_the_readers_password(tmp_path):
    with (
        pytest.raises(InputError, match="everyone who reads"),
        serving(tmp_path, EDITOR + EDITOR.replace("editors.duty", "web")),
    ):
        pass
