"""Names the colours of the terminal UI. No meaning rests on colour alone: each also has a glyph or a word."""

from textual.color import Color, Gradient
from textual.theme import Theme

BACK = "#0e1117"
PANEL = "#161b24"
RULE = "#2b3342"
FAINT = "#4b566b"
MUTED = "#8b97ab"
TEXT = "#dce3ee"
VOICE = "#5ccfe6"
HEARD = "#3a8fa6"
GOOD = "#87d68d"
ZERO = "#ff6b81"
EXCLUDE = "#f2b950"
SELECT = "#b9a3ff"
PLAYHEAD = "#ffffff"

LEVELS = 32  # of loudness in the spectrogram
_HEAT = Gradient.from_colors(BACK, "#1d1540", "#55197a", "#a02f7d", "#e4575f", "#fb9f62", "#fdf0b5")
HEAT = tuple(_HEAT.get_color(level / (LEVELS - 1)).hex6 for level in range(LEVELS))


def tint(colour: str, strength: float = 0.2) -> str:
    """Gives the background's colour with some of this one mixed in."""
    return Color.parse(BACK).blend(Color.parse(colour), strength).hex6


THEME = Theme(
    name="corpus",
    primary=VOICE,
    secondary=SELECT,
    accent=VOICE,
    warning=EXCLUDE,
    error=ZERO,
    success=GOOD,
    foreground=TEXT,
    background=BACK,
    surface=PANEL,
    panel=PANEL,
    variables={"rule": RULE, "muted": MUTED, "highlight": tint(VOICE, 0.22)},
)
