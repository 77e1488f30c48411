"""The feed to an OGC SensorThings 1.1 server."""
