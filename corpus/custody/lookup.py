"""Finds a person's sides by a telephone number, handset or SIM."""

from typing import Literal

from corpus.fields.conditions import Condition
from corpus.records.holding import find_matches
from corpus.records.listings import Listing, list_sides
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.roster import Right

IdentifierKind = Literal["number", "imei", "imsi"]

_COLUMNS = ("side", "recording", "channel", "state", "case", "speaker", "start", "seconds")


def lookup(corpus: Corpus, kind: IdentifierKind, normalised: str) -> Listing:
    """Lists the sides that match: as "side" by an identifier of their own, or as "call" by their call's.

    The log says which sides were found, but not what was asked for.
    """
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    with corpus.write(Right.MANAGE) as tx:
        matches = find_matches(tx.connection, {corpus.keys.pseudonym(kind, normalised)})
        found = {match.side.id: "side" if match.own else "call" for match in matches}
        tx.log("lookup", {"by": kind}, found)
    listed = (
        list_sides(corpus, [Condition("side", "=", tuple(ids))], _COLUMNS).rows for ids in batches(found)
    )
    return Listing([*_COLUMNS, "matches"], ([*row, found[row[0]]] for rows in listed for row in rows))
