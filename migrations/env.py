"""Runs migrations inside the transaction that corpus.store.migrate holds."""

from alembic import context

from corpus.store.labels import TABLE_NAMES
from corpus.store.tables import claims

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=claims.metadata,  # that of tables.py, with the desk's tables too
    render_as_batch=True,
    transactional_ddl=True,
    # The label tables follow a laboratory's fields, not the release.
    include_name=lambda name, kind, parents: kind != "table" or name not in TABLE_NAMES.values(),
)
context.run_migrations()
