"""Generated side tables, and a selection's results as plain rows."""

import random
import tomllib
from datetime import UTC, datetime, timedelta
from functools import cache

import pyarrow as pa

from corpus.fields.declarations import Field, Fields, arrow_type
from corpus.formats.fields_file import default_fields
from corpus.subsets.request import read_request
from corpus.subsets.selection import select

ZONE = "Europe/Amsterdam"
FIRST_NOON = datetime(2024, 3, 25, 11, tzinfo=UTC)
REGIONS = ("north", "midlands", "south")


@cache
def fields():
    own = [
        Field("region", "speaker", "choice", REGIONS),
        Field("age", "speaker", "integer"),
        Field("line", "side", "choice", ("mobile", "landline")),
        Field("part", "side", "choice", ("train", "test")),
    ]
    return Fields([*default_fields(), *own], ZONE)


def side_table(rows):
    """Each row is a man's side from a recording and a day of its own, unless it says otherwise."""
    filled = [
        {
            "side": f"s{index:05}",
            "recording": f"r{index:05}",
            "sex": "male",
            "start": FIRST_NOON + timedelta(days=index),
            "net_seconds": 60.0,
        }
        | row
        for index, row in enumerate(rows)
    ]
    schema = pa.schema({name: arrow_type(field, ZONE) for name, field in fields().columns.items()})
    return pa.Table.from_pylist(filled, schema)


def speakers(count, sides=2, first=0, **labels):
    return [{"speaker": str(100000 + n)} | labels for n in range(first, first + count) for _ in range(sides)]


def varied(count, seed):
    """Speakers with two to seven sides, who differ on a dozen covariates and keep their habits."""
    rng, rows = random.Random(seed), []
    habits = {
        "language": (["nld", "tur", "nld-t", "ary"], [6, 3, 2, 1]),
        "noise": (["no", "weak", "intermediate", "strong"], [5, 3, 2, 1]),
        "proficiency": (["native", "good", "poor"], [7, 3, 1]),
        "line": (["mobile", "landline"], [2, 1]),
        "formal": (["no", "yes"], [4, 1]),
        "vehicle": (["no", "yes"], [6, 1]),
        "whisper": (["no", "short", "long"], [100, 10, 1]),
    }
    for speaker in speakers(count, 1):
        speaker |= {"sex": rng.choice(["male", "male", "female"]), "region": rng.choice(REGIONS)}
        speaker["age"] = rng.randint(18, 70)
        usual = {name: rng.choices(*habit)[0] for name, habit in habits.items()}
        talk, clarity = rng.lognormvariate(4, 0.4), rng.gauss(25, 5)
        for _ in range(rng.randint(2, 7)):
            labels = {name: rng.choices(*habits[name])[0] for name in habits if rng.random() < 0.4}
            measures = {"net_seconds": talk * rng.lognormvariate(0, 0.3), "snr_db": rng.gauss(clarity, 3)}
            rows.append(speaker | usual | labels | measures)
    return rows


def request(text):
    return read_request(tomllib.loads(text), fields())


def chosen(rows, text=""):
    return select(side_table(rows), request(text))


def sides_of(selection, subset):
    return selection.sides(subset).to_pylist()


def speakers_of(selection, subset):
    return set(selection.sides(subset)["speaker"].to_pylist())


def trials_of(selection, subset):
    return [row for batch in selection.trials(subset) for row in batch.to_pylist()]
