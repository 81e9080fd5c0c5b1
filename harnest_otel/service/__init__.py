"""The three roles (receive, evaluate, export) and their loops."""
