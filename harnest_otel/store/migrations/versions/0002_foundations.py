"""Takes a store from format 1 to format 2."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.alter_column("jobs", "lane", new_column_name="queue")
