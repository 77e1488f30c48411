import pytest

from station_agent.errors import InputError
from station_deploy.office.settings import load_settings

PG = 'type = "postgresql"\nurl = "postgresql://feeder@127.0.0.1/water"\n'
THINGS = 'type = "sensorthings"\nurl = "http://127.0.0.1/v1.1"\n'
HJ = 'type = "hj212"\nurl = "tcp://127.0.0.1:9212"\npassword_env = "PW"\n'
SITE = 'stations.river = {mn = "A1", factors = {ph = "w01001"}}\n'


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "`type` is missing. Choose from: hj212, postgresql, sensorthings"),
        ('type = "postgres"', "Did you mean 'postgresql'?"),
        (PG.replace("feeder", "feeder:hunter2"), "must not hold a password"),
        (PG.replace("water", "water?password=hunter2"), "must not hold a password"),
        ('type = "postgresql"\nurl = "host=127.0.0.1 password=hunter2"', "write `url` like postgresql://"),
        (PG + 'password = "hunter2"', "unknown key 'password'. Did you mean 'password_"),
        (PG + 'schema = "My Water"', "schema: use small letters"),
        (PG + 'stations = "river"', "stations: must be a list"),
        (PG + 'stations = ["../river"]', "not a station's id"),
        (THINGS, "needs a table for each station"),
        (THINGS + "stations.river = {level = 1.5}", "stations.river.level: id: must be"),
        (THINGS + "stations.a = {level = 1}\nstations.b = {level = 1}", "stations.a.level has the same Datastream"),
        (THINGS + "stations.river.01 = {level = 1}", "stations.river.01: unknown key 'level'"),
        (THINGS + 'from = "May"\nstations.river = {level = 1}', "from: must be a date"),
        (THINGS + 'username = "me"\nstations.river = {level = 1}', "go together"),
        (HJ.replace(":9212", "") + SITE, "write `url` like tcp://host:port"),
        (HJ.replace('password_env = "PW"', "") + SITE, "stations.river: give `password_file`"),
        (HJ + SITE + SITE.replace("river", "lake"), "the same `mn`"),
        (HJ + SITE.replace('"A1"', '"A1;CN=1012"'), "mn: write it as the platform issued it"),
        (HJ + SITE.replace("w01001", "w20120"), "factors.ph: ask the platform for the unit of w20120"),
        (HJ + SITE.replace("}}", ', acid = "w01001"}}'), "two channels have the same factor"),
        (HJ + SITE + 'uploads = ["hourly"]', '"hour"'),
        (HJ + SITE + 'timezone = "Europe/Berlin"', "summer time"),
        (HJ + SITE + 'live_every = "1s"', "between 30s and 1h"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_no_password_is_repeated(tmp_path, table, words):
    (tmp_path / "office.toml").write_text(f"[feeds.out]\n{table}")
    with pytest.raises(InputError) as refusal:
        load_settings(tmp_path)
    assert "office.toml: [feeds.out] " in str(refusal.value)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"), [(f"[feeds]\n{PG}", "Give each feed a name"), (f'[feeds."../x"]\n{PG}', "letters")]
)
def test_a_feed_needs_a_name_that_a_file_can_have(tmp_path, text, words):
    (tmp_path / "office.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_settings(tmp_path)


def test_the_manuals_examples_are_accepted(tmp_path, request):
    blocks = (request.config.rootpath / "docs/feeds.md").read_text().split("```")
    (tmp_path / "office.toml").write_text("".join(each[4:] for each in blocks if each.startswith("toml")))
    assert list(load_settings(tmp_path).feeds) == ["grafana", "portal", "bureau"]
