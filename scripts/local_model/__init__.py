"""Runs a small open model on this machine, for `make run`, `make eval` and `make test-servers`."""
