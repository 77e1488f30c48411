"""An approved month keeps its figures, and shows what has changed since."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs

from station_agent.errors import InputError, StationError
from station_agent.remote.pull.messages import PULLED
from station_agent.store import corrections, maintenance
from station_agent.times import from_ms, now_ms
from station_deploy.office import approvals
from station_deploy.office.folder import Folder
from station_deploy.office.report.figures import Graded
from station_deploy.office.report.months import Month
from support.office_folder import log_episode, writing
from support.reports import MAY, SITE, at, correct, figures, put, reject, rendered, review, sheets, site


def approve(path, month=MAY, state="approved", station="site", **options):
    folder = Folder(path)
    return approvals.set_state(folder, folder.settings, station, month, state, "Duty officer", **options)


def changes(path):
    return {str(what): (approved, now) for what, approved, now in review(path).changes}


@pytest.fixture
def copy(tmp_path):
    """May is approved, with one correction and one rejection."""
    copy = site(tmp_path)
    correct(copy, "do", "2026-05-02", "2026-05-03", 0.5)
    reject(copy, "tp", "2026-05-04", "2026-05-05")
    approve(tmp_path)
    return copy


def undo_correction(copy):
    with writing(copy) as store:
        corrections.undo(store, 1)


def undo_rejection(copy):
    with writing(copy) as store:
        maintenance.remove(store, 1)


def late_alert(copy):
    config = Folder(copy.parent).copy("site").config
    with writing(copy) as store:
        log_episode(store, config, "spill", at("2026-05-09"))


def restore(copy):
    copy.unlink()
    with writing(site(copy.parent, until="2026-05-20")) as store:
        progress = PULLED.read(store.db)
        store.put(PULLED, structs.replace(progress, holdings=structs.replace(progress.holdings, store_id="other")))


def set_rules(text):
    return lambda copy: (copy.parent / "office.toml").write_text(f"[report]\n{text}")


@pytest.mark.parametrize(
    ("change", "what", "values"),
    [
        (lambda copy: put(copy, "nh3n", [("2026-05-09T00:30", 9.0)]), "nh3n: max", (0.3, 9)),
        (lambda copy: correct(copy, "nh3n", "2026-04-01", None, 1), "grade water: class", ("II", "IV")),
        (lambda copy: reject(copy, "ph", "2026-05-01", "2026-05-02"), "ph: valid", (744, 720)),
        (undo_correction, "correction of do, 2026-05-02 00:00 – 2026-05-03 00:00: probe moved", ("yes", "no")),
        (undo_rejection, "tp: valid", (720, 744)),
        (lambda copy: put(copy, "ph", [("2026-05-09", 7.0, 3)]), "ph: other details", (None, "changed")),
        (late_alert, "alert spill, 2026-05-09 00:00 – 2026-05-09 03:00", ("no", "yes")),
        (set_rules("day_percent = 75"), "station: rule day_percent", ("60.0", "75.0")),
        (set_rules('target = "I"'), "grade water: against the target", ("meets, on the indicators measured", "fails")),
        (lambda copy: site(copy.parent, tables=SITE.replace("river", "lake")), "grade water: class", ("II", "III")),
        (restore, "the station's database was restored or replaced", ("no", "yes")),
        (lambda copy: copy.write_bytes(copy.read_bytes()[:5000]), "the copy can be read", ("yes", "no")),
        (lambda copy: copy.unlink(), "the copy can be read", ("yes", "no")),
    ],
)
def test_a_later_change_is_shown_and_not_applied(tmp_path, copy, change, what, values):
    before = figures(tmp_path)
    assert changes(tmp_path) == {}
    change(copy)
    assert changes(tmp_path)[what] == values
    assert review(tmp_path).shown == before


def test_the_report_keeps_the_approved_figures_until_it_is_approved_again(tmp_path, copy):
    correct(copy, "nh3n", "2026-04-01", None, 1)
    book = sheets(rendered(tmp_path, "xlsx"))
    assert (book["Summary"][2]["max"], book["Summary"][2]["approval"]) == (0.3, "approved; changed since")
    assert {"station": "site", "what": "nh3n: max", "approved": 0.3, "now": 1.3} in book["Changes since approval"]
    assert b"These are the approved figures" in rendered(tmp_path, "html")

    approve(tmp_path, note="offset found")
    book = sheets(rendered(tmp_path, "xlsx"))
    assert (book["Summary"][2]["max"], book["Summary"][2]["approval"]) == (1.3, "approved")
    assert (book["Changes since approval"], [row["note"] for row in book["Approvals"]]) == ([], [None, "offset found"])


def test_what_leaves_the_month_alone_is_no_change(tmp_path, copy):
    put(copy, "nh3n", [("2026-06-01T00:30", 9.0)])
    correct(copy, "ph", "2026-06-01", None, 1)
    correct(copy, "ph", "2026-05-01", None, 1)
    with writing(copy) as store:
        corrections.undo(store, 3)
        store.register_channels({"new": ("V", "mean")})
    (tmp_path / "office.toml").write_text('[report]\norganisation = "Water board"\nday_percent = 60')
    assert changes(tmp_path) == {}


def test_an_approved_report_prints_the_rules_it_had(tmp_path, copy):
    site(tmp_path, "other")
    set_rules("day_percent = 75")(copy)
    rules = [next(iter(row.values())) for row in sheets(rendered(tmp_path, "xlsx"))["Rules"]]
    assert [(rule[16:19], rule.rpartition("(")[2]) for rule in rules if rule.startswith("A valid day")] == [
        ("75%", "For other.)"),
        ("60%", "For site.)"),
    ]


def test_the_next_month_quotes_the_approved_class(tmp_path, copy):
    correct(copy, "nh3n", "2026-04-01", None, 1)
    assert figures(tmp_path, month=MAY.plus(1)).assessments[0].last_month == Graded(2)
    approve(tmp_path, state="in_review")
    assert figures(tmp_path, month=MAY.plus(1)).assessments[0].last_month == Graded(4)
    assert b"The data are not approved. Duty officer put them in review" in rendered(tmp_path, "html")


def test_what_cannot_be_approved(tmp_path):
    copy = site(tmp_path, until="2026-05-30")
    with pytest.raises(InputError, match="does not reach the end of 2026-05"):
        approve(tmp_path)
    with pytest.raises(InputError, match="not over yet"):
        approve(tmp_path, Month.of(from_ms(now_ms()).date()).plus(1), even_if_behind=True)
    seen = review(tmp_path).digest
    put(copy, "ph", [("2026-05-09", 8.0)])
    with pytest.raises(InputError, match="changed since you looked"):
        approve(tmp_path, seen=seen, even_if_behind=True)
    assert review(tmp_path).approval.state == "working"
    assert approve(tmp_path, seen=review(tmp_path).digest, even_if_behind=True).shown.behind


def test_steps_at_the_same_time_are_all_kept(tmp_path, copy):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: approve(tmp_path), range(4)))
    assert len(review(tmp_path).approval.steps) == 5


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-30], "cannot be read"),
        (lambda text: json.dumps(json.loads(text) | {"figures": None}), "cannot be read"),
        (lambda text: '{"format": 2, "steps": 1}', "a newer station-deploy"),
    ],
)
def test_a_spoilt_approval_is_neither_ignored_nor_overwritten(tmp_path, copy, spoil, message):
    path = tmp_path / "office/approvals/2026-05/site.json"
    path.write_text(spoilt := spoil(path.read_text()))
    found = review(tmp_path)
    assert (message in found.problem, found.shown) == (True, None)
    with pytest.raises(StationError, match=message):
        approve(tmp_path)
    assert path.read_text() == spoilt
