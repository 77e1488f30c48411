"""The programs that do the ingest job: QoS 1 JSON in, rows into SQLite, a threshold checked, an alert out."""
