"""Turns what a person typed into a field's one stored spelling."""

import math
import re
from functools import cache, lru_cache

from corpus.errors import BadInput, did_you_mean
from corpus.fields.declarations import Field, Value

_SYNONYMS = {
    "yes": ("y", "true", "1", "1.0"),
    "no": ("n", "false", "0", "0.0", "none"),
    "female": ("f", "woman"),
    "male": ("m", "man"),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234
_WITH_VARIETY = re.compile(r"(?P<language>.+?)\s*-\s*(?P<variety>[a-z0-9]{1,8})")
_LOCAL_LANGUAGE = re.compile(r"q[a-t][a-z]")  # ISO 639-3 reserves these for local use


@lru_cache(maxsize=4096)
def parse_value(field: Field, text: str) -> Value:
    """Parses a value of a field. A `code` comes back as plain text, since hashing it takes a key."""
    if not text.strip():
        raise BadInput(f"{field.name} needs a value.")
    match field.type:
        case "choice":
            return _parse_choice(field, text)
        case "language":
            return parse_language(text)
        case "integer" | "number":
            return _parse_number(field, text)
        case "code":
            return " ".join(text.casefold().split())
        case _:
            return text.strip()


def parse_language(text: str) -> str:
    """Makes `nld-t+tur` of `Turkish + NLD-t`. A mix is sorted, so that it has one spelling."""
    codes = set()
    for part in text.split("+"):
        typed = " ".join(part.casefold().split())
        match = _WITH_VARIETY.fullmatch(typed)
        if _find_language(typed):
            codes.add(_find_language(typed))
        elif match and _find_language(match["language"]):
            codes.add(f"{_find_language(match['language'])}-{match['variety']}")
        else:
            raise BadInput(
                f'"{text}" is not a language. Use an ISO 639-3 code or an English name (tur, Turkish), '
                "with a variety after a hyphen (nld-t) and a mix with a plus (nld+tur)."
            )
    return "+".join(sorted(codes))


def fold_spelling(text: str) -> str:
    """Removes the differences of case and spacing that mean nothing."""
    return " ".join(text.replace("_", " ").casefold().split())


def _parse_choice(field: Field, text: str) -> str:
    typed = fold_spelling(text)
    values = {fold_spelling(value): value for value in field.values}
    for spelling in (typed, typed.replace("-", " "), typed.removesuffix(".0")):
        if spelling in values:
            return values[spelling]
    # On a scale such as no/short/long, "0" could as well be a first step as a "no".
    if typed.isalpha() or len(values) == 2:
        for spelling, value in values.items():
            if typed in _SYNONYMS.get(spelling, ()):
                return value
    raise BadInput(f'{field.name} cannot be "{text}". {did_you_mean(typed, field.values)}')


def _parse_number(field: Field, text: str) -> int | float:
    typed = text.strip().casefold().replace("−", "-")
    if _AMBIGUOUS.fullmatch(typed) and ("," in typed or field.type == "integer"):
        raise BadInput(
            f'{field.name} "{text}" could have a decimal mark or a thousands separator. '
            "Write it without a separator, and with a decimal point."
        )
    number = float(typed.replace(",", ".")) if _NUMBER.fullmatch(typed) else math.nan
    if not math.isfinite(number):
        raise BadInput(f'{field.name} must be a number, not "{text}".')
    if field.type == "number":
        return number + 0.0  # SQLite would not keep the sign of -0.0
    if not number.is_integer() or abs(number) >= 10**15:
        raise BadInput(f'{field.name} must be a whole number of at most 15 digits, not "{text}".')
    return int(number)


def _find_language(name: str) -> str:
    """Gives the code for a name or another code, or "" if there is none."""
    return name if _LOCAL_LANGUAGE.fullmatch(name) else _index_languages().get(name, "")


@cache
def _index_languages() -> dict[str, str]:
    import pycountry

    codes: dict[str, str] = {}
    # ISO 639-5 families cover what annotators can often tell and no more, such as Berber.
    for family in pycountry.language_families:
        codes[family.name.casefold().removesuffix(" languages")] = family.alpha_3
        codes[family.alpha_3] = family.alpha_3
    for language in pycountry.languages:
        if hasattr(language, "alpha_2"):  # "Swahili (macrolanguage)", "Modern Greek (1453-)"
            codes[language.name.casefold().split(" (")[0].removeprefix("modern ")] = language.alpha_3
    # Later attributes win: "en" is English, not the language named En.
    for attribute in ("name", "bibliographic", "alpha_2", "alpha_3"):
        for language in pycountry.languages:
            if hasattr(language, attribute):
                codes[getattr(language, attribute).casefold()] = language.alpha_3
    return codes
