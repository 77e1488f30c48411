"""The feed to an HJ 212-2017 platform."""
