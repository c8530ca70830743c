"""Forwards the names that have moved to decode.py."""

from corpus.audio.decode import Audio as Audio
from corpus.audio.decode import MaybeRaw as MaybeRaw
from corpus.audio.decode import NotAudio as NotAudio
from corpus.audio.decode import Samples as Samples
from corpus.audio.decode import check_limits as check_limits
