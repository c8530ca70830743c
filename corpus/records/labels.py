"""Loads and saves the labels of sides and speakers. A `code` may identify, so only its keyed hash is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection, select

from corpus.errors import Stale
from corpus.fields.conditions import Condition
from corpus.fields.declarations import Field, Owner, Value
from corpus.fields.values import parse_value
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_among

Labels = dict[str, Value]


def to_stored_value(corpus: Corpus, field: Field, text: str) -> Value:
    """Turns what a person typed into the value that is stored."""
    value = parse_value(field, text)
    return corpus.keys.code(field.name, str(value)) if field.type == "code" else value


def to_stored_condition(corpus: Corpus, condition: Condition) -> Condition:
    """Lets a condition match a code by its hash, as listings show it, and by its text for those with the key."""
    if corpus.fields.columns[condition.column].type != "code" or "source" not in corpus.keys.held:
        return condition
    hashes = (corpus.keys.code(condition.column, str(value)) for value in condition.values)
    return replace(condition, values=(*condition.values, *hashes))


def overlay_labels(labels: Mapping[str, Value], changes: Mapping[str, Value | None]) -> Labels:
    """Lays changes over labels. None clears one."""
    return {name: value for name, value in {**labels, **changes}.items() if value is not None}


def load_labels(
    corpus: Corpus, connection: Connection, owner: Owner, ids: Iterable[str]
) -> dict[str, Labels]:
    """Loads the labels that are present. A side or speaker who has none may be left out."""
    table = corpus.labels.of(owner)
    _, *names = table.c.keys()
    return {
        id: {name: value for name, value in zip(names, values, strict=True) if value is not None}
        for id, *values in select_among(connection, select(table), table.c.id, ids)
    }


def save_labels(tx: Transaction, owner: Owner, labels: Mapping[str, Mapping[str, Value]]) -> None:
    """Replaces all labels of each of these sides or speakers."""
    _require_declared([field for field in tx.corpus.fields if field.owner == owner], labels.values())
    table = tx.corpus.labels.of(owner)
    blank = dict.fromkeys(table.c.keys())
    tx.delete(table.c.id, labels)
    tx.insert(table, ({**blank, **labels[id], "id": id} for id in labels))


def _require_declared(fields: Iterable[Field], labels: Iterable[Mapping[str, Value]]) -> None:
    """`fields apply` may have removed a field or a value while someone was choosing it."""
    choices = {field.name: field.values for field in fields}
    for name, value in {label for given in labels for label in given.items()}:
        if name not in choices or (choices[name] and value not in choices[name]):
            raise Stale(
                f"The fields have just changed, and no longer allow this {name}. Nothing was changed."
            )
