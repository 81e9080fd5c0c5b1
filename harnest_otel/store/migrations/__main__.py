"""`python -m harnest_otel.store.migrations "Adds notes."` writes the migration that `schema.py` now needs.

Read what it wrote, and raise `schema.REVISION`. A migration must not import the schema, which will change again. Prefer
plain ALTER TABLE to `batch_alter_table`, which on SQLite drops AUTOINCREMENT unless `table_kwargs` asks for it.
"""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command
from alembic.config import Config

from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.schema import REVISION

with (
    TemporaryDirectory() as folder,
    closing(open_database(url_of_folder(Path(folder)))) as database,
    database.write() as transaction,
):
    config = Config(attributes={"connection": transaction.connection})
    config.set_main_option("script_location", str(Path(__file__).parent))
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{int(REVISION) + 1:04}")
