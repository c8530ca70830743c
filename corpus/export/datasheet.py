"""Makes an export's README.md: the selection and its reasons, for a case file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from corpus.dataset.layout import SUBSETS
from corpus.errors import count
from corpus.export.contents import SPAN_KINDS, Contents
from corpus.export.plan import (
    Plan,
    PlanTable,
    tabulate_balance,
    tabulate_costs,
    tabulate_linked,
    tabulate_subsets,
)
from corpus.subsets.request import Request
from corpus.subsets.trials import MIN_HOURS_APART
from corpus.text import escape_controls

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


def make_datasheet(plan: Plan, contents: Contents, audio: bool) -> str:
    return "\n\n".join(_list_paragraphs(plan, contents, audio)) + "\n"


def _list_paragraphs(plan: Plan, contents: Contents, audio: bool) -> Iterator[str]:
    selection = plan.selection
    file = plan.request.file
    yield "# Datasheet"
    if file.purpose.strip():
        yield f"Purpose: {_escape(' '.join(file.purpose.split()))}"
    yield (
        "This is pseudonymised material: it has no names, dates or telephone numbers, but a voice can be "
        f"recognised. It was selected with seed {file.seed}. `manifest.json` has the request and the SHA-256 "
        "of each file, and `corpus reproduce` checks them."
    )
    yield "## Subsets"
    yield _format_table(tabulate_subsets(selection))
    if plan.warnings:
        yield _format_list(f"**Warning.** {_escape(warning)}" for warning in plan.warnings)
    yield "## Conditions, and what each cost"
    yield (
        "Each row starts from what the row before it left, except that `known` and `questioned` both start "
        "from the conditions on all sides, and each subset's needs from the sides that match."
    )
    yield _format_table(tabulate_costs(plan.costs, shareable=True))
    yield "## Rules"
    yield _format_list([*_describe_speaker_rules(plan.request), *_describe_trial_rules(plan.request)])
    if selection.balance:
        yield "## Balance"
        yield (
            "Means or shares, over sides; over speakers for their own properties. `smd` is the standardised "
            "mean difference: the difference from the last subset, over the pooled standard deviation. "
            "Speakers were matched on metadata alone, before any cutting. Few speakers have a rare value."
        )
        yield _format_table(tabulate_balance(selection))
    if selection.linked:
        yield "## Speakers who share a number or handset"
        yield _format_table(tabulate_linked(selection))
    yield "## Review and anonymisation"
    yield _format_list(_describe_reviews(contents))
    yield _format_table(_tabulate_spans(contents))
    yield "## Audio"
    yield _format_list(_describe_cuts(plan.request))
    files = "The files are mono 16-bit PCM." if audio else "This export holds no audio."
    yield f"{files} Conditions apply to whole sides; the measures in the tables describe each side as cut."


def _describe_speaker_rules(request: Request) -> Iterator[str]:
    yield "No speaker is in two subsets."
    for subset in SUBSETS:
        named = request.subset(subset).speakers
        if named is not None:
            yield f"The request itself names {count(len(set(named)), 'speaker')} for the {subset} subset."
        quota = request.quota(subset)
        if quota:
            name = quota.field.name
            if isinstance(quota.counts, int):
                shares = f"{quota.counts} for each {name}"
            else:
                shares = ", ".join(f"{size} with {name} = {value}" for value, size in quota.counts.items())
            yield _escape(f"The {subset} subset has a quota of speakers: {shares}.")
    replicates = request.file.calibration.replicates
    if replicates > 1:
        yield f"The {replicates} calibration sets are drawn at random, without matching, and may overlap."


def _describe_trial_rules(request: Request) -> Iterator[str]:
    trials = request.file.trials
    if trials.pairing == "none":
        yield "The request asks for no trials."
        return
    if trials.pairing == "halves":
        yield "Each speaker's sides are dealt into known and questioned."
    yield "Every known side meets every questioned side once, but never a side of its own recording."
    if trials.same:
        yield _escape(f"Both ends of a trial have the same {', '.join(trials.same)}.")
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


def _describe_reviews(contents: Contents) -> list[str]:
    review_of_side = {clip.side.id: clip.side.review for clip in contents.clips.values()}
    sides = Counter(review_of_side.values())
    return [f"{count(sides[review], 'side')} {text}." for review, text in _REVIEWS.items() if sides[review]]


def _tabulate_spans(contents: Contents) -> PlanTable:
    spans: Counter[str] = Counter()
    seconds: dict[str, float] = dict.fromkeys(SPAN_KINDS, 0.0)
    for _, kind, start, end in contents.list_spans():
        spans[kind] += 1
        seconds[kind] = seconds[kind] + end - start
    rows = [(kind, spans[kind], round(seconds[kind], 1)) for kind in SPAN_KINDS]
    return PlanTable(("kind of span", "spans", "seconds"), rows)


def _describe_cuts(request: Request) -> Iterator[str]:
    cuts = {"Known": request.cut("known"), "Questioned": request.cut("questioned")}
    if cuts["Known"] == cuts["Questioned"]:
        cuts = {"Every side": cuts["Known"]}
    for end, cut in cuts.items():
        steps = [_EDITS[cut.edit]]
        if cut.crop:
            steps.append(f"up to the first {cut.crop:g} s of the party's speech")
        if cut.rate:
            steps.append(f"at {cut.rate:,} Hz")
        yield f"{end}: {', '.join(steps)}."


def _format_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _format_table(table: PlanTable) -> str:
    alignments = []
    for column in range(len(table.columns)):
        has_numbers = any(isinstance(row[column], int | float) for row in table.rows)
        alignments.append("---:" if has_numbers else "---")
    lines = [[name.replace("_", " ") for name in table.columns], alignments]
    lines += [[_format_cell(value) for value in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int | float) else _escape(str(value))


def _escape(text: str) -> str:
    """Keeps users' text from becoming a link, an image, HTML or a table's edge."""
    return re.sub(r"[\\`*\[\]|&~]|<(?![ =])|(?<!\w)_|_(?!\w)", r"\\\g<0>", escape_controls(text))
