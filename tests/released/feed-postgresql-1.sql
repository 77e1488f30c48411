CREATE SCHEMA released;
CREATE TABLE released.alerts (
    station text NOT NULL,
    id text NOT NULL,
    episode text NOT NULL,
    rule text NOT NULL,
    state text NOT NULL,
    severity text NOT NULL,
    "time" timestamp with time zone NOT NULL,
    sent timestamp with time zone NOT NULL,
    value double precision,
    threshold double precision,
    unit text,
    message text NOT NULL,
    acknowledged boolean NOT NULL,
    late boolean NOT NULL
);
CREATE TABLE released.channels (
    id integer NOT NULL,
    station text NOT NULL,
    channel text NOT NULL,
    unit text NOT NULL,
    label text,
    aggregate text NOT NULL
);
ALTER TABLE released.channels ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released.channels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released.feed_state (
    station text NOT NULL,
    "position" text DEFAULT '{}'::text NOT NULL,
    logs text DEFAULT '{}'::text NOT NULL
);
CREATE TABLE released.grades (
    station text NOT NULL,
    name text NOT NULL,
    "time" timestamp with time zone NOT NULL,
    class smallint,
    score double precision,
    decided_by text NOT NULL,
    complete boolean NOT NULL
);
CREATE TABLE released.reading_rows (
    "time" timestamp with time zone NOT NULL,
    value double precision,
    raw_value double precision,
    channel_id integer NOT NULL,
    flag smallint NOT NULL,
    generation smallint NOT NULL,
    remarks text NOT NULL
);
CREATE VIEW released.readings AS
 SELECT channels.station,
    channels.channel,
    reading_rows."time",
    reading_rows.value,
    channels.unit,
    reading_rows.raw_value,
    reading_rows.flag,
    reading_rows.remarks
   FROM (released.reading_rows
     JOIN released.channels ON ((channels.id = reading_rows.channel_id)));
CREATE TABLE released.schema_version (
    version integer
);
CREATE TABLE released.stations (
    station text NOT NULL,
    name text,
    timezone text,
    latitude double precision,
    longitude double precision
);
CREATE VIEW released.usable_readings AS
 SELECT readings.station,
    readings.channel,
    readings."time",
    readings.value,
    readings.unit,
    readings.raw_value,
    readings.flag,
    readings.remarks
   FROM released.readings
  WHERE (readings.flag < 4);
INSERT INTO released.channels OVERRIDING SYSTEM VALUE VALUES (1, 'old', 'level', 'm', '水位', 'mean');
INSERT INTO released.channels OVERRIDING SYSTEM VALUE VALUES (2, 'old', 'nh3n', 'mg/L', NULL, 'mean');
INSERT INTO released.feed_state VALUES ('old', '{"copy":"22103f3d449399ae","generation":1,"cursor":{"until_ms":1777567500001,"change":0,"partly":[0,0]},"steps":1,"since_ms":-30610224000000}', '{"copy":"22103f3d449399ae","alerts":[-4611686018427387904,0],"grades":[-4611686018427387904,0]}');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:00:00+00', 1, 1, 1, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:00:00+00', 1, 1, 2, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:15:00+00', 2, 2, 1, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:15:00+00', 2, 2, 2, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:30:00+00', 3, 3, 1, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:30:00+00', 3, 3, 2, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:45:00+00', 4, 4, 1, 1, 1, '');
INSERT INTO released.reading_rows VALUES ('2026-04-30 16:45:00+00', 4, 4, 2, 1, 1, '');
INSERT INTO released.schema_version VALUES (1);
INSERT INTO released.stations VALUES ('old', 'Old', 'Asia/Shanghai', 37.0957, 117.6414);
SELECT pg_catalog.setval('released.channels_id_seq', 2, true);
ALTER TABLE ONLY released.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (station, id);
ALTER TABLE ONLY released.channels
    ADD CONSTRAINT channels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released.channels
    ADD CONSTRAINT channels_station_channel_key UNIQUE (station, channel);
ALTER TABLE ONLY released.feed_state
    ADD CONSTRAINT feed_state_pkey PRIMARY KEY (station);
ALTER TABLE ONLY released.grades
    ADD CONSTRAINT grades_pkey PRIMARY KEY (station, name, "time");
ALTER TABLE ONLY released.reading_rows
    ADD CONSTRAINT reading_rows_pkey PRIMARY KEY (channel_id, "time");
ALTER TABLE ONLY released.stations
    ADD CONSTRAINT stations_pkey PRIMARY KEY (station);
CREATE INDEX alerts_time_idx ON released.alerts USING btree ("time");
ALTER TABLE ONLY released.alerts
    ADD CONSTRAINT alerts_station_fkey FOREIGN KEY (station) REFERENCES released.stations(station) ON DELETE CASCADE;
ALTER TABLE ONLY released.channels
    ADD CONSTRAINT channels_station_fkey FOREIGN KEY (station) REFERENCES released.stations(station) ON DELETE CASCADE;
ALTER TABLE ONLY released.feed_state
    ADD CONSTRAINT feed_state_station_fkey FOREIGN KEY (station) REFERENCES released.stations(station) ON DELETE CASCADE;
ALTER TABLE ONLY released.grades
    ADD CONSTRAINT grades_station_fkey FOREIGN KEY (station) REFERENCES released.stations(station) ON DELETE CASCADE;
