"""An export's README.md: the selection and its reasons, for a case file."""

import re
from collections import Counter
from collections.abc import Iterator

from corpus.errors import count
from corpus.export.contents import Contents
from corpus.export.plan import Plan, Section, balance_section, cost_section, linked_section, subset_section
from corpus.subsets.request import ROLES, Cut, Request
from corpus.subsets.trials import MIN_HOURS_APART
from corpus.text import printable

_REVIEWS = {
    "verified": "verified by a second listener",
    "approved": (
        "approved, not verified: a manager vouched for the annotation or for a merge of speakers, "
        "or the side was accepted without being heard in full"
    ),
    "solo": "verified by their own annotator",
}
_EDITS = {
    "edited": "every span is cut out",
    "full": "the whole timeline is kept, with anonymise and echo spans zeroed",
    "speech": "only this party's speech outside the spans is kept",
}


def datasheet(plan: Plan, contents: Contents, audio: bool) -> str:
    return "\n\n".join(_paragraphs(plan, contents, audio)) + "\n"


def _paragraphs(plan: Plan, contents: Contents, audio: bool) -> Iterator[str]:
    selection, file = plan.selection, plan.request.file
    yield "# Datasheet"
    if file.purpose.strip():
        yield f"Purpose: {_text(' '.join(file.purpose.split()))}"
    yield (
        "This is pseudonymised material: it has no names, dates or telephone numbers, but a voice can be "
        f"recognised. It was selected with seed {file.seed}. `manifest.json` has the request and the SHA-256 "
        "of each file, and `corpus reproduce` checks them."
    )
    yield "## Subsets"
    yield _table(subset_section(selection))
    if plan.warnings:
        yield _list(f"**Warning.** {_text(warning)}" for warning in plan.warnings)
    yield "## Conditions, and what each cost"
    yield (
        "Each row starts from what the row before it left, except that `known` and `questioned` both start "
        "from the conditions on all sides, and each subset's needs from the sides that match."
    )
    yield _table(cost_section(plan.costs, shareable=True))
    yield "## Rules"
    yield _list([*_speaker_rules(plan.request), *_trial_rules(plan.request)])
    if selection.balance:
        yield "## Balance"
        yield (
            "Means or shares, over sides; over speakers for their own properties. `smd` is the standardised "
            "mean difference: the difference from the last subset, over the pooled standard deviation. "
            "Speakers were matched on metadata alone, before any cutting. Few speakers have a rare value."
        )
        yield _table(balance_section(selection))
    if selection.linked:
        yield "## Speakers who share a number or handset"
        yield _table(linked_section(selection))
    yield "## Review and anonymisation"
    reviews = Counter({clip.side.id: clip.side.review for clip in contents.clips.values()}.values())
    yield _list(f"{count(reviews[key], 'side')} {text}." for key, text in _REVIEWS.items() if reviews[key])
    totals = [(kind, number, round(seconds, 1)) for kind, (number, seconds) in contents.span_totals().items()]
    yield _table(Section(("kind of span", "spans", "seconds"), totals))
    yield "## Audio"
    cuts = {role: plan.request.cut(role) for role in ROLES}
    ends = {"Every side": cuts["known"]} if cuts["known"] == cuts["questioned"] else cuts
    yield _list(f"{end.capitalize()}: {_cut(cut)}." for end, cut in ends.items())
    files = "The files are mono 16-bit PCM." if audio else "This export holds no audio."
    yield f"{files} Conditions apply to whole sides; the measures in the tables describe each side as cut."


def _speaker_rules(request: Request) -> Iterator[str]:
    yield "No speaker is in two subsets."
    for subset in ("calibration", "test", "reference"):
        if (named := request.subset(subset).speakers) is not None:
            yield f"The request itself names {count(len(set(named)), 'speaker')} for the {subset} subset."
        if quota := request.quota(subset):
            name = quota.field.name
            if isinstance(quota.counts, int):
                shares = f"{quota.counts} for each {name}"
            else:
                shares = ", ".join(
                    f"{number} with {name} = {value}" for value, number in quota.counts.items()
                )
            yield _text(f"The {subset} subset has a quota of speakers: {shares}.")
    if (replicates := request.file.calibration.replicates) > 1:
        yield f"The {replicates} calibration sets are drawn at random, without matching, and may overlap."


def _trial_rules(request: Request) -> Iterator[str]:
    trials = request.file.trials
    if trials.pairing == "none":
        yield "The request asks for no trials."
        return
    if trials.pairing == "halves":
        yield "Each speaker's sides are dealt into known and questioned."
    yield "Every known side meets every questioned side once, but never a side of its own recording."
    if trials.same:
        yield _text(f"Both ends of a trial have the same {', '.join(trials.same)}.")
    if trials.same_day:
        yield "A same-speaker trial may be of two sides from one day, which flatters a system."
    elif trials.min_gap_days:
        yield f"The sides of a same-speaker trial are at least {count(trials.min_gap_days, 'day')} apart."
    else:
        yield (
            f"The sides of a same-speaker trial are from different dates, at least {MIN_HOURS_APART} hours "
            "apart, or from different sessions where a date is missing."
        )
    if trials.different_numbers:
        yield "The sides of a same-speaker trial are from different telephone numbers."
    yield "Weights make every pair of speakers count equally, and sum to 1 in each class."


def _cut(cut: Cut) -> str:
    crop = f", up to the first {cut.crop:g} s of the party's speech" if cut.crop else ""
    return _EDITS[cut.edit] + crop + (f", at {cut.rate:,} Hz" if cut.rate else "")


def _list(items: Iterator[str] | list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _table(section: Section) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:,}" if isinstance(value, int | float) else _text(str(value))

    numeric = [
        any(isinstance(row[i], int | float) for row in section.rows) for i in range(len(section.columns))
    ]
    lines = [[name.replace("_", " ") for name in section.columns], ["---:" if n else "---" for n in numeric]]
    lines += [[cell(value) for value in row] for row in section.rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    """Users' text must not become a link, an image, HTML or a table's edge."""
    return re.sub(r"[\\`*\[\]|&~]|<(?![ =])|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text))
