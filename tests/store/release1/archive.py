"""Loads what `write_stores.py` wrote."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import sqlalchemy as sa


def restore(url):
    """Fills an empty database with release 1's dump, and returns the rest of the archive."""
    name = "sqlite" if url.startswith("sqlite") else "postgres"
    archive = json.loads(lzma.decompress(Path(__file__).with_name(f"{name}.json.xz").read_bytes()))
    if name == "sqlite":
        path = Path(sa.make_url(url).database)
        path.parent.mkdir()
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(archive["sql"])
    else:
        with psycopg.connect(url) as connection:
            connection.execute(archive["sql"])
    return archive
