"""Runs migrations inside the caller's transaction, which holds the migration lock."""

from alembic import context

from harnest_otel.store.schema import VERSION_TABLE, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
)
context.run_migrations()
