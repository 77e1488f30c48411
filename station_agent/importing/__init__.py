"""A file's whole way into the store: read and decided in a child process, then applied by the writer."""
