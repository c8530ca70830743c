"""Gives each telephone number, IMEI and IMSI one spelling, so that each has one pseudonym."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Literal

import phonenumbers
from phonenumbers import NumberParseException, PhoneNumber, PhoneNumberFormat, ValidationResult

from corpus.errors import BadInput

Identifier = Literal["number", "imei", "imsi"]

_WRAPPED = re.compile(r"""(?:tel:|sips?:|['=]?"?)([^@"]*)(?:@.*|")?""", re.DOTALL)  # sip:1@host, ="1"
_SCIENTIFIC = re.compile(r"\+?(\d[.,]?\d*)e\+?(\d\d?)")  # 4.4177e+11
_WITH_DECIMALS = re.compile(r"(\d+|\d{1,3}(?:,\d{3})+(?=\.)|\d{1,3}(?:\.\d{3})+(?=,))[.,]00?")  # 1,234.00
_PUNCTUATED = re.compile(r"[ (\[]*(\+?)([\d .,/()\[\]'’‐-―−-]+?)(?: ?(?:x|ext\.?) ?\d+)?")  # +44 (0)20 x12
_ROUNDED = re.compile(r"[1-9]\d{5}0{6,}")  # a spreadsheet shows six digits of a number of twelve or more
_TEST_HANDSETS = ("4999", "4400", "4401", "4402")  # after 00; many repaired or cloned handsets report these

_SHORTEST_SUBSCRIBER = 7  # digits: a shorter number is a service's, and has no prefix to lose
_LONGEST_SERVICE_CODE = 8  # digits
_LONGEST_NUMBER = 18  # characters, with the plus


def normalise(kind: Identifier, text: str, region: str) -> str | None:
    """Gives a number in E.164, an IMEI's first 14 digits, or an IMSI. None means that it was withheld."""
    digits = text if text.isdigit() and text.isascii() else _extract_digits(text)
    if not digits.strip("+0"):
        return None
    if _ROUNDED.fullmatch(digits) and (kind == "number" or len(digits) >= 14):
        raise _explain_rounding(text)
    if kind == "number":
        return _normalise_number(digits, text, region)
    if kind == "imei":
        return _normalise_imei(digits.lstrip("+"), text)
    return _normalise_imsi(digits.lstrip("+"), text)


def _extract_digits(text: str) -> str:
    """Gives the digits, after a plus if there is one."""
    typed = text.strip().casefold()
    if not typed.isascii():  # other scripts' digits, and the direction marks that come with a pasted number
        visible = [
            sign for sign in unicodedata.normalize("NFKC", typed) if unicodedata.category(sign) != "Cf"
        ]
        typed = "".join(str(unicodedata.decimal(sign, sign)) for sign in visible)
    if wrapped := _WRAPPED.fullmatch(typed):
        typed = wrapped[1].strip()
    if not re.search("[1-9]", typed):
        return ""
    if scientific := _SCIENTIFIC.fullmatch(typed):
        number = Decimal(typed.replace(",", "."))
        if len(re.sub(r"\D", "", scientific[1])) != number.adjusted() + 1:
            raise _explain_rounding(text)
        return f"{number:f}"
    if whole := _WITH_DECIMALS.fullmatch(typed):
        typed = whole[1]
    punctuated = _PUNCTUATED.fullmatch(typed)
    if not punctuated:
        raise BadInput(f'"{text}" holds more than an identifier. Leave only that, or empty the cell.')
    plus, rest = punctuated.group(1, 2)
    if plus or rest.startswith("00"):
        rest = rest.replace("(0)", "")  # it is dialled only within the country
    return str(plus) + re.sub(r"\D", "", rest)


def _explain_rounding(text: str) -> BadInput:
    return BadInput(
        f'"{text}" was rounded by a spreadsheet. Take the original file, and open the column as text.'
    )


def _normalise_number(digits: str, text: str, region: str) -> str:
    country_code, national_form = _compile_national_form(region)
    if national_form and national_form.match(digits):
        return country_code + digits[1:]
    numbers = _parse_numbers(region, digits) if digits[0] in "+0" else _restore_prefix(digits, region)
    spellings = sorted({phonenumbers.format_number(number, PhoneNumberFormat.E164) for number in numbers})
    if len(spellings) > 1:
        raise BadInput(f'"{text}" could be {" or ".join(spellings)}. Write it with its 0 or its +.')
    if not spellings and len(digits) <= _LONGEST_SERVICE_CODE:
        return digits  # a service code that is no number in this region
    if not spellings or len(spellings[0]) > _LONGEST_NUMBER:
        raise BadInput(f'"{text}" is not one telephone number.')
    return spellings[0]


@cache
def _compile_national_form(region: str) -> tuple[str, re.Pattern[str] | None]:
    """Gives the country's code, and a pattern for a 0 and a whole national number if the region has one.

    Most numbers have that form. The pattern finds what `phonenumbers.parse` would, twenty times as fast.
    """
    plan = phonenumbers.PhoneMetadata.metadata_for_region(region)
    if not plan or not plan.general_desc or plan.national_prefix_transform_rule:
        return "", None
    if (plan.national_prefix, plan.international_prefix) != ("0", "00"):
        return "", None
    no_carrier_code = f"(?=(?>{plan.national_prefix_for_parsing})(?<=^0))"
    whole_number = f"(?=[1-9])(?=(?:{plan.general_desc.national_number_pattern})$)"
    return f"+{plan.country_code}", re.compile(f"{no_carrier_code}0{whole_number}")


def _restore_prefix(digits: str, region: str) -> list[PhoneNumber]:
    """Gives what a number can be whose cell lost a leading 0, 00 or +. The numbering plans tell which it was."""
    as_typed = list(_parse_numbers(region, digits))
    if len(digits) < _SHORTEST_SUBSCRIBER:
        return as_typed
    region_dials_zero = phonenumbers.ndd_prefix_for_region(region, True) == "0"
    if not region_dials_zero and any(map(phonenumbers.is_valid_number, as_typed)):
        return as_typed  # here, that is how a number is written
    possible = [
        number
        for number in (*as_typed, *_parse_numbers(region, "0" + digits, "+" + digits))
        if phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE
    ]
    if not possible:
        return as_typed
    valid = [number for number in possible if phonenumbers.is_valid_number(number)]
    return valid or possible[:1]


def _parse_numbers(region: str, *spellings: str) -> Iterator[PhoneNumber]:
    for spelling in spellings:
        with suppress(NumberParseException):
            yield phonenumbers.parse(spelling, region)


def _normalise_imei(digits: str, text: str) -> str:
    """Restores the zeros that a cell lost. The first two digits name the body that issued it (GSMA TS.06)."""
    whole = digits
    if digits.startswith(_TEST_HANDSETS) and len(digits) <= 14:
        whole = "00" + digits
    elif digits.startswith("1") and len(digits) < 16:
        lost_two = len(digits) == 12 or (len(digits) == 13 and digits[1] == "0")
        whole = "00" + digits if lost_two else "0" + digits
    if not 14 <= len(whole) <= 16:
        raise BadInput(f'"{text}" has {len(digits)} digits. An IMEI has 14 to 16.')
    return whole[:14]


def _normalise_imsi(digits: str, text: str) -> str:
    # No country code starts with 1 (ITU-T E.212), so this is the test code 001 without its zeros.
    whole = "00" + digits if digits.startswith("1") and len(digits) < 14 else digits
    if len(whole) not in (14, 15):
        raise BadInput(f'"{text}" has {len(digits)} digits. An IMSI has 14 or 15.')
    return whole
