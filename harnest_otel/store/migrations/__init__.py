"""Alembic's migrations. `opening.py` runs them, and `__main__.py` writes a new one."""
