"""One module a command: the Python API."""
