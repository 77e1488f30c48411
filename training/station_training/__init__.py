"""The office tool that fits models and writes bundles."""
