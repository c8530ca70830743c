"""`python -m corpus.migrations "what changes"` drafts the migration from the last schema to tables.py."""

import sys

from alembic import command
from sqlalchemy import create_engine

from corpus.store.database import list_known_revisions
from corpus.store.migrate import build_alembic_config, create_schema

if __name__ == "__main__":
    with create_engine("sqlite://").begin() as connection:
        create_schema(connection)
        revision = f"{len(list_known_revisions()) + 1:04}"
        command.revision(build_alembic_config(connection), sys.argv[1], autogenerate=True, rev_id=revision)
