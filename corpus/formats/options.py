"""What a user can say about a sheet, where the sheet does not say it itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class SheetOptions:
    """`columns` maps a provider's headers to ours. A header mapped to "" is passed over."""

    columns: Mapping[str, str] = field(default_factory=dict)
    dates: DateOrder | None = None
    worksheet: str | None = None
    encoding: str | None = None
    region: str | None = None
    """The corpus's region. Text that is not Unicode is in its code page, or without one in Windows-1252."""


AS_SAVED = SheetOptions()
