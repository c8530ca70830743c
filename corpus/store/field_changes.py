"""Changes a corpus's fields, and with them the columns of its label tables."""

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import func, select

from corpus.errors import Problems, count
from corpus.fields.declarations import Field, Fields, Owner
from corpus.store.corpus import Corpus, Transaction
from corpus.store.labels import TABLE_NAMES, label_check, label_column, store_fields
from corpus.store.migrate import count_rows, require_intact


def apply_fields(corpus: Corpus, wanted: Fields) -> dict[str, list[str]]:
    """Gives the names that were added, changed and removed. No label is ever lost."""
    with corpus.write_schema() as tx:
        corpus.require_unsealed()
        old, new = ({field.name: field for field in fields} for fields in (corpus.fields, wanted))
        if problems := [loss for field in old.values() for loss in _losses(tx, field, new.get(field.name))]:
            raise Problems("That would lose labels, so nothing was changed:", problems)
        changes = {
            "added": [name for name in new if name not in old],
            "changed": [name for name in new if old.get(name, new[name]) != new[name]],
            "removed": [name for name in old if name not in new],
        }
        if list(old.values()) != list(new.values()):
            store_fields(tx.connection, wanted)
            before = count_rows(tx.connection)
            for owner in TABLE_NAMES:
                _alter(tx, owner, corpus.fields, wanted)
            require_intact(tx.connection, before)
            tx.log("fields apply", changes, setup=True)
    return changes


def _losses(tx: Transaction, old: Field, new: Field | None) -> list[str]:
    column = tx.corpus.labels.of(old.owner).c[old.name]
    if new is not None and (old.owner, old.type) == (new.owner, new.type):
        lost = [value for value in old.values if value not in new.values]
        used = tx.execute(select(column, func.count()).where(column.in_(lost)).group_by(column))
        return [f'{old.name} "{value}" is in use on {count(number, old.owner)}.' for value, number in used]
    if number := tx.execute(select(func.count(column))).scalar_one():
        change = "be left out" if new is None else f"become a {new.owner} field of type {new.type}"
        return [f"{old.name} is in use on {count(number, old.owner)}, so it cannot {change}."]
    return []


def _alter(tx: Transaction, owner: Owner, before: Fields, after: Fields) -> None:
    old, new = ([field for field in fields if field.owner == owner] for fields in (before, after))
    operations = Operations(MigrationContext.configure(tx.connection))
    shared = {(f.name, f.type) for f in old} & {(f.name, f.type) for f in new}
    checks = {(f.name, f.values) for f in old} & {(f.name, f.values) for f in new}
    # Two passes, so that a column can be dropped and come back with another type.
    with operations.batch_alter_table(TABLE_NAMES[owner], copy_from=tx.corpus.labels.of(owner)) as batch:
        for field in old:
            if field.values and (field.name, field.values) not in checks:
                batch.drop_constraint(str(label_check(field).name), type_="check")
            if (field.name, field.type) not in shared:
                batch.drop_column(field.name)
    with operations.batch_alter_table(TABLE_NAMES[owner], table_kwargs={"sqlite_with_rowid": False}) as batch:
        for field in new:
            if (field.name, field.type) not in shared:
                batch.add_column(label_column(field))
            if field.values and (field.name, field.values) not in checks:
                batch.create_check_constraint(str((check := label_check(field)).name), check.sqltext)
