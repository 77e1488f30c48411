"""Model bundles: the format, running one, and the versions that a station keeps."""
