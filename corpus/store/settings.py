"""Finds a corpus's folder, and reads and writes its settings in corpus.toml."""

import os
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import available_timezones

from corpus.disk import whole_file
from corpus.errors import BadInput, did_you_mean
from corpus.formats.toml import read_toml, read_toml_text

FILE = "corpus.toml"

_COMMENTS = {
    "name": "What `corpus seal` wants typed",
    "region": "Where telephone numbers without a country code are. Fixed at init",
    "timezone": "Where times without an offset are. Fixed at init",
    "solo": "One person may verify their own work. It can be turned off, but not on",
    "database": "Empty for SQLite. `corpus db move` changes it",
    "sides_per_speaker": "The queue leaves a number when its speaker has this many sides",
    "min_seconds": "Shorter sides come last in the queue",
    "max_seconds": "And so do longer ones",
    "claim_minutes": "After this long without a sign of life, a side is offered to others",
}
_EXPECTED: dict[object, str] = {
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    bool: "true or false",
    str: "in quotes",
}


@dataclass(frozen=True)
class Settings:
    name: str
    region: str
    timezone: str
    solo: bool = False
    database: str = ""
    sides_per_speaker: int = 5
    min_seconds: float = 30
    max_seconds: float = 600
    claim_minutes: float = 15


def find_folder(given: Path | None = None) -> Path:
    """Finds the corpus that is given, or named in CORPUS_DIR, or else the nearest one upward."""
    named = given or os.environ.get("CORPUS_DIR")
    if named:
        if not (Path(named) / FILE).is_file():
            raise BadInput(f"{named} is not a corpus: it has no {FILE}. `corpus init` makes one.")
        return Path(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE).is_file():
            return folder
    raise BadInput(
        "There is no corpus here. Name one with -C DIR before the command, or in CORPUS_DIR. "
        "`corpus init` makes one, and `corpus demo` makes one to try."
    )


def read_settings(folder: Path) -> Settings:
    path = find_folder(folder) / FILE
    data = read_toml(path)
    types = {field.name: field.type for field in fields(Settings)}
    for key, value in data.items():
        if key not in types:
            raise BadInput(f'{path} has an unknown setting "{key}". {did_you_mean(key, types)}')
        if not _is_valid(value, types[key]):
            raise BadInput(f"{path}: {key} must be {_EXPECTED[types[key]]}.")
    if data.get("claim_minutes", 1) < 1:
        raise BadInput(f"{path}: claim_minutes must be at least 1, or two people would be given one side.")
    missing = {"name", "region", "timezone"} - set(data)
    if missing:
        raise BadInput(f"{path} lacks {', '.join(sorted(missing))}.")
    return Settings(**data)


def write_settings(folder: Path, settings: Settings) -> None:
    """Writes the settings, and keeps the comments of a file that is there."""
    import tomlkit

    path = folder / FILE
    document = tomlkit.parse(read_toml_text(path) if path.exists() else "")
    for key, value in asdict(settings).items():
        if key not in document:
            document.add(tomlkit.comment(_COMMENTS[key]))
        document[key] = value
    with whole_file(path) as partial:
        partial.write_text(tomlkit.dumps(document), encoding="utf-8")


def parse_region(text: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    region = text.strip().upper()
    if region not in SUPPORTED_REGIONS:
        raise BadInput(f'"{text}" is not a region. Use a two-letter ISO 3166 code, such as GB, NL or US.')
    return region


def parse_timezone(text: str) -> str:
    zones = {zone.casefold(): zone for zone in available_timezones() - {"localtime"}}
    typed = text.strip().casefold().replace(" ", "_")
    if typed not in zones:
        close = [zone for zone in zones if zone.endswith(f"/{typed}")] or get_close_matches(typed, zones, 1)
        advice = f'Did you mean "{zones[close[0]]}"?' if close else "Use a name such as Europe/London."
        raise BadInput(f'"{text}" is not a time zone. {advice}')
    return zones[typed]


def _is_valid(value: object, expected: object) -> bool:
    if isinstance(value, bool | str):
        return type(value) is expected
    fits = expected is float or expected is type(value)
    return isinstance(value, int | float) and fits and 0 <= value < 10**9
