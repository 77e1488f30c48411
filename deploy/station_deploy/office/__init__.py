"""The office: a folder with a copy of each station's database, and the service, page, reports and feeds on it."""
