"""Reads a listening test's folder, and writes the part of it that listeners may get."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import soundfile

from corpus.audio.decode import Samples
from corpus.audio.edit import write_wav
from corpus.errors import BadInput, Damaged
from corpus.studies.results import read_about

Task = Literal["same-different", "ratings"]
Container = Literal["wav", "mp3"]

KEY, UPLOAD, ANSWERS = "key", "upload", "answers"
MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class ListeningTest:
    """A test that `corpus study stimuli` made. `key` has a row for each pair, under its name."""

    def __init__(self, folder: Path) -> None:
        about = read_about(folder)
        if about.get("study") != "stimuli":
            raise BadInput(
                f"{folder} is not a listening test. `corpus study stimuli OUT` makes one, in OUT/studies/stimuli."
            )
        self.folder = folder
        try:
            self.task: Task = about["task"]
            self.seed: int = about["seed"]
            self._container: Container = about["container"]
            self.key = pd.read_parquet(folder / f"{KEY}.parquet").set_index("pair")
        except (KeyError, pa.ArrowException):
            raise Damaged(f"{folder} is not as `corpus study stimuli` wrote it. Copy it again.") from None

    def answer_files(self) -> list[Path]:
        return sorted((self.folder / ANSWERS).glob("[!.]*.csv"))

    def sound_paths(self, pair: str) -> dict[str, Path]:
        """Gives a pair's files. `audio` has both stimuli, and for ratings `first` and `second` have one each."""
        endings = {"audio": "", "first": "-1", "second": "-2"} if self.task == "ratings" else {"audio": ""}
        return {
            part: self.folder / UPLOAD / f"{pair}{end}.{self._container}" for part, end in endings.items()
        }

    def read_sound(self, pair: str, part: str) -> tuple[Samples, int]:
        """Reads one of a pair's files, and gives its samples and their rate."""
        path = self.sound_paths(pair)[part]
        try:
            samples, rate = soundfile.read(path, dtype="int16")
        except soundfile.SoundFileError:
            samples = []
        if not len(samples):
            raise Damaged(f"{path} cannot be played. Copy the test's folder again.")
        return samples, rate

    def write_upload(self, sounds: Mapping[str, Mapping[str, Samples]], rate: int) -> None:
        """Writes each pair's sounds, by the parts of `sound_paths`, and the sheets for Gorilla and jsPsych.

        Nothing here tells a pair's kind: not a name, a size, a column, or the order of rows or of writing.
        """
        upload = self.folder / UPLOAD
        upload.mkdir()
        table = self.key[["list", "block"]].reset_index()
        files = []
        for pair in table["pair"]:
            paths = self.sound_paths(pair)
            for part, path in paths.items():
                _write_sound(path, sounds[pair][part], rate)
            files.append({part: path.name for part, path in paths.items()})
        lists = table.join(pd.DataFrame(files)).groupby("list")
        for number, rows in lists:
            ending = f"-{number!s}" if lists.ngroups > 1 else ""
            # Gorilla shuffles the rows that share a number in randomise_trials.
            gorilla = pd.DataFrame(
                {"randomise_blocks": "", "randomise_trials": rows["block"], "display": "trial"}
            )
            gorilla.join(rows).to_csv(upload / f"gorilla{ending}.csv", index=False, lineterminator="\n")
            jspsych = json.dumps(rows.rename(columns={"audio": "stimulus"}).to_dict("records"), indent=1)
            (upload / f"jspsych{ending}.json").write_text(jspsych + "\n", encoding="utf-8")


def _write_sound(path: Path, samples: Samples, rate: int) -> None:
    if path.suffix == ".wav":
        write_wav(path, [samples], rate)
    else:
        soundfile.write(path, samples / 32768, rate, bitrate_mode="CONSTANT", compression_level=0)
