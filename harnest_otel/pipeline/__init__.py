"""The stages joined as plain functions, shared by the service, the commands and the Python API."""
