"""The one store, on SQLite or PostgreSQL. Its functions take a transaction, so that callers commit them together."""
