"""Each study as a whole process, with nothing cached, beside a plain script where there is an obvious one."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.dataset.reader import Export
from tests.benchmarks.harness import SHARED, Result, run_command, scratch, timed
from tests.studies.generated import align, export_delivery
from tests.validation.exports import make_export


def run():
    with scratch() as folder:
        out, results = export_delivery(run_command, SHARED / "delivery", folder), folder / "results"
        align(Export(out), aligned := folder / "aligned")

        def ours(study, export, *options):
            for old in (export / "cache", results):
                shutil.rmtree(old, ignore_errors=True)
            return timed(lambda: run_command("study", study, export, *options, "-o", results), 1)

        def beside(what, seconds, peer, study, *arguments):
            script = [
                sys.executable,
                Path(__file__).with_name("plain_studies.py"),
                study,
                *arguments,
                folder / study,
            ]
            return Result(what, seconds, "s", peer, timed(lambda: subprocess.run(script, check=True), 1), 2)

        def populations(what, export, sizes, *options):
            seconds, members = (
                ours("populations", export, "--sizes", sizes, *options),
                results / "members.parquet",
            )
            return beside(
                f"`study populations`, {what}", seconds, "scikit-learn", "populations", export, members, sizes
            )

        large, vectors = _generated(folder)
        copies = ours("phones", out, aligned, "--class", "vowels", "--copies-only")
        rows = [
            beside(
                "`study phones`, six copies of the delivery",
                copies,
                "parselmouth and soundfile",
                "phones",
                out,
                aligned,
            ),
            Result("`study phones`, 30 copies of the delivery, evaluated", ours("phones", out, aligned)),
            beside("`study voice`, the delivery", ours("voice", out), "parselmouth", "voice", out),
            populations("the delivery", out, "3,4,5,6,7"),
            populations(
                "150 speakers and 15 cases",
                large,
                "10,20,30,40,50,60,70,80,90,100",
                "--embeddings",
                vectors,
                "--cases",
                15,
            ),
            Result("`study stimuli --hardest`, the delivery", ours("stimuli", out, "--hardest")),
        ]
        key, random = pd.read_parquet(results / "key.parquet", columns=["pair"]), np.random.default_rng(0)
        answers = pd.concat(key.assign(listener=f"simulated-{n}") for n in range(900))
        answers[["similarity", "typicality"]] = random.integers(0, 101, (len(answers), 2))
        answers.to_csv(folder / "answers.csv", index=False)
        seconds = timed(lambda: run_command("study", "listeners", results, folder / "answers.csv"), 1)
        return [*rows, Result("`study listeners`, 900 simulated listeners", seconds)]


def _generated(folder):
    """An export of the size of Gerlach et al.'s, with generated embeddings and their scores."""
    export, random = (
        make_export(folder / "large", {"calibration": 150, "test": 15}, sides=5),
        np.random.default_rng(0),
    )
    vectors = random.normal(size=(165, 20)).repeat(5, axis=0) + 0.8 * random.normal(size=(825, 20))
    np.savez(
        folder / "vectors.npz", names=[*export.clips("calibration"), *export.clips("test")], vectors=vectors
    )
    run_command("score", export.folder, "--embeddings", folder / "vectors.npz")
    return export.folder, folder / "vectors.npz"
