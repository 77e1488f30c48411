"""Writing what a station sends into the office's copy of its database. Nothing that it sends is trusted."""
