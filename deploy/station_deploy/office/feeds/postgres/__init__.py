"""The feed to PostgreSQL."""
