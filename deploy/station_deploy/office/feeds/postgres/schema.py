"""The tables in PostgreSQL, as the steps that build them. A released step never changes; a change is a new step."""

_FIRST = """
CREATE TABLE stations (
    station text PRIMARY KEY, name text, timezone text, latitude double precision, longitude double precision);
CREATE TABLE channels (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    station text NOT NULL REFERENCES stations ON DELETE CASCADE, channel text NOT NULL,
    unit text NOT NULL, label text, aggregate text NOT NULL, UNIQUE (station, channel));
-- The widest columns come first, so that nothing is padded. A foreign key would halve the speed of a load.
CREATE TABLE reading_rows (
    time timestamptz NOT NULL, value double precision, raw_value double precision, channel_id integer NOT NULL,
    flag smallint NOT NULL, generation smallint NOT NULL, remarks text NOT NULL, PRIMARY KEY (channel_id, time));
CREATE TABLE alerts (
    station text NOT NULL REFERENCES stations ON DELETE CASCADE, id text NOT NULL, episode text NOT NULL,
    rule text NOT NULL, state text NOT NULL, severity text NOT NULL, time timestamptz NOT NULL,
    sent timestamptz NOT NULL, value double precision, threshold double precision, unit text, message text NOT NULL,
    acknowledged boolean NOT NULL, late boolean NOT NULL, PRIMARY KEY (station, id));
CREATE INDEX ON alerts (time);
CREATE TABLE grades (
    station text NOT NULL REFERENCES stations ON DELETE CASCADE, name text NOT NULL, time timestamptz NOT NULL,
    class smallint, score double precision, decided_by text NOT NULL, complete boolean NOT NULL,
    PRIMARY KEY (station, name, time));
CREATE TABLE feed_state (
    station text PRIMARY KEY REFERENCES stations ON DELETE CASCADE,
    position text NOT NULL DEFAULT '{}', logs text NOT NULL DEFAULT '{}');
CREATE VIEW readings AS
    SELECT station, channel, time, value, unit, raw_value, flag, remarks
    FROM reading_rows JOIN channels ON id = channel_id;
CREATE VIEW usable_readings AS SELECT * FROM readings WHERE flag < 4;
"""

STEPS = [_FIRST]
VERSION = len(STEPS)
