"""`check` against sha256sum, a backup against tar, and the start of the command against an empty Typer app."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import soundfile

from corpus.audio.spans import Span
from corpus.records.changes import save_edits
from corpus.records.query import load_side_table
from corpus.records.rules import Edit
from corpus.records.speakers import create_speaker
from tests.benchmarks.bench_ingest import deliver
from tests.benchmarks.harness import SHARED, Result, run_command, scratch, timed
from tests.builders import new_corpus

EMPTY_APP = "import typer\napp = typer.Typer()\n@app.command()\ndef nothing(): pass\napp()"


def run():
    def shell(*command):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    ours, empty = (
        timed(lambda: run_command("--help"), 15),
        timed(lambda: shell(sys.executable, "-c", EMPTY_APP, "--help"), 15),
    )
    results = [Result("`corpus --help`", ours, "s", "an empty Typer app", empty, speedup=0.5)]
    paths = sorted((SHARED / "delivery/calls").iterdir())
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    with scratch() as folder, mock.patch.dict(os.environ, CORPUS_BACKUP_PASSPHRASE="for a benchmark"):
        deliver(folder, speech, files=300, seconds=140)
        with new_corpus(folder / "lab") as corpus:
            run_command("-C", corpus.folder, "ingest", folder / "calls")
            speakers = {channel: create_speaker(corpus, None, channel, {"sex": "male"}) for channel in "ab"}
            names = [Span(8000, 16000, "anonymise")]
            edits = [
                Edit(row["side"], None, speakers[row["channel"]], {"language": "eng"}, names, step="submit")
                for row in load_side_table(corpus).to_pylist()
            ]
            save_edits(corpus, "import", edits)
        at = ("-C", corpus.folder)
        run_command(*at, "approve", "--reason", "a benchmark", "--yes")
        vault = [path for path in corpus.vault.folder.rglob("*") if path.is_file()]
        size = f"{sum(path.stat().st_size for path in vault) / 1e9:.1f} GB of vault"
        ours, theirs = timed(lambda: run_command(*at, "check")), timed(lambda: shell("sha256sum", *vault))
        results.append(Result(f"`check`, {size}", ours, "s", "sha256sum", theirs, speedup=0.5))

        def replacing(work):
            return timed(lambda: ((folder / "backup").unlink(missing_ok=True), work()))

        pipe = 'tar -c -C "$0" lab | openssl enc -aes-256-ctr -pbkdf2 -pass env:CORPUS_BACKUP_PASSPHRASE >"$0/backup"'
        ours = replacing(lambda: run_command(*at, "backup", folder / "backup"))
        theirs = replacing(lambda: shell("sh", "-c", f'{pipe} && sync "$0/backup"', folder))
        results.append(
            Result(f"`backup`, {size}", ours, "s", "tar and openssl, which verify nothing", theirs)
        )
    return results
