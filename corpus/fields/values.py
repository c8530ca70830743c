"""Turns what a person typed into a field's one stored spelling."""

import math
import re
from functools import cache, lru_cache

from corpus.errors import BadInput, did_you_mean
from corpus.fields.declarations import Field, Value

_VARIETY = re.compile(r"(.+?)\s*-\s*([a-z0-9]{1,8})")


def parse_language(text: str) -> str:
    """`Turkish + NLD-t` is `nld-t+tur`: a mix is sorted, so that it has one spelling."""
    return "+".join(sorted({_one(" ".join(part.casefold().split()), text) for part in text.split("+")}))


def _one(part: str, text: str) -> str:
    if code := _code(part):
        return code
    if (match := _VARIETY.fullmatch(part)) and (code := _code(match[1])):
        return f"{code}-{match[2]}"
    raise BadInput(
        f'"{text}" is not a language. Use an ISO 639-3 code or an English name (tur, Turkish), '
        "with a variety after a hyphen (nld-t) and a mix with a plus (nld+tur)."
    )


def _code(part: str) -> str | None:
    # ISO 639-3 reserves qaa to qtz for local use.
    return part if re.fullmatch(r"q[a-t][a-z]", part) else _spellings().get(part)


@cache
def _spellings() -> dict[str, str]:
    import pycountry

    spellings: dict[str, str] = {}
    # ISO 639-5 families cover what annotators can often tell and no more, such as Berber.
    for family in pycountry.language_families:
        spellings[family.alpha_3] = spellings[family.name.casefold().removesuffix(" languages")] = (
            family.alpha_3
        )
    languages = list(pycountry.languages)
    for language in languages:
        if hasattr(language, "alpha_2"):  # "Swahili (macrolanguage)", "Modern Greek (1453-)"
            spellings[language.name.casefold().split(" (")[0].removeprefix("modern ")] = language.alpha_3
    # Later attributes win: "en" is English, not the language named En.
    for attribute in ("name", "bibliographic", "alpha_2", "alpha_3"):
        for language in languages:
            if spelling := getattr(language, attribute, None):
                spellings[spelling.casefold()] = language.alpha_3
    return spellings


_SYNONYMS = {
    "yes": ("y", "true", "1", "1.0"),
    "no": ("n", "false", "0", "0.0", "none"),
    "female": ("f", "woman"),
    "male": ("m", "man"),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def plain(text: str) -> str:
    """Text without the differences of case and spacing that mean nothing."""
    return " ".join(text.replace("_", " ").casefold().split())


@lru_cache(maxsize=4096)
def parse_value(field: Field, text: str) -> Value:
    """A `code` comes back as plain text: hashing it takes a key."""
    if not text.strip():
        raise BadInput(f"{field.name} needs a value.")
    match field.type:
        case "choice":
            return _choice(field, text)
        case "language":
            return parse_language(text)
        case "integer" | "number":
            return _number(field, text)
        case "code":
            return " ".join(text.casefold().split())
        case _:
            return text.strip()


def _choice(field: Field, text: str) -> str:
    typed = plain(text)
    for spelling in (typed, typed.replace("-", " "), typed.removesuffix(".0")):
        for value in field.values:
            if spelling == plain(value):
                return value
    # On a scale such as no/short/long, "0" could as well be a first step as a "no".
    if typed.isalpha() or len(field.values) == 2:
        for value in field.values:
            if typed in _SYNONYMS.get(plain(value), ()):
                return value
    raise BadInput(f'{field.name} cannot be "{text}". {did_you_mean(typed, field.values)}')


def _number(field: Field, text: str) -> int | float:
    typed = text.strip().casefold().replace("−", "-")
    if _GROUPED.fullmatch(typed) and ("," in typed or field.type == "integer"):
        raise BadInput(
            f'{field.name} "{text}" could have a decimal mark or a thousands separator. '
            "Write it without a separator, and with a decimal point."
        )
    if not _NUMBER.fullmatch(typed) or not math.isfinite(number := float(typed.replace(",", "."))):
        raise BadInput(f'{field.name} must be a number, not "{text}".')
    if field.type == "number":
        return number + 0.0  # SQLite would not keep the sign of -0.0
    if not number.is_integer() or abs(number) >= 10**15:
        raise BadInput(f'{field.name} must be a whole number of at most 15 digits, not "{text}".')
    return int(number)
