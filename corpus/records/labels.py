"""Labels as they are stored. A `code` may identify, so only its keyed hash is."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from corpus.errors import Stale
from corpus.fields.conditions import Condition
from corpus.fields.declarations import Field, Value
from corpus.fields.values import parse_value
from corpus.store.corpus import Corpus


def to_stored_value(corpus: Corpus, field: Field, text: str) -> Value:
    """From what a person typed."""
    value = parse_value(field, text)
    return corpus.keys.code(field.name, str(value)) if field.type == "code" else value


def require_declared(fields: Iterable[Field], labels: Iterable[Mapping[str, Value]]) -> None:
    """`fields apply` may have removed a field or a value while someone was choosing it."""
    choices = {field.name: field.values for field in fields}
    for name, value in {label for given in labels for label in given.items()}:
        if name not in choices or (choices[name] and value not in choices[name]):
            raise Stale(
                f"The fields have just changed, and no longer allow this {name}. Nothing was changed."
            )


def to_stored_condition(corpus: Corpus, condition: Condition) -> Condition:
    """A code is matched by its hash as listings show it, or by its text for those who hold the source key."""
    if corpus.fields.columns[condition.column].type != "code" or "source" not in corpus.keys.held:
        return condition
    hashes = (corpus.keys.code(condition.column, str(value)) for value in condition.values)
    return replace(condition, values=(*condition.values, *hashes))
