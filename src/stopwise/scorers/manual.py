"""People as scorers, and the rating sheets that go out to them.

With ``manual:COLUMN``, raters see the question, any expected answer, that column and any rubric.
``manual`` alone takes the column ``response``, and without one they see every column. Smaller
sheets waste fewer ratings, and take more rounds. ``ask`` and ``tell`` read the run's items and
history again, so keep those files unchanged.

A sheet is UTF-8 CSV, in which a cell that a spreadsheet would run as a formula gets an apostrophe
in front. ``tell`` reads only its columns ``ticket``, ``rating`` and ``note``, from CSV with any
usual separator, encoding or decimal mark, or from xlsx.

- A number in the score range is journaled with its note. From 0 to 1, yes or no, pass or fail, and
  percentages work too.
- A blank, ``n/a`` or a deleted row stays open, and is never replaced by another item.
- ``unratable`` is a failed call.
- A rating that was told before is ignored, so a sheet can be told again as it fills up.
- A rating that differs from an earlier one is refused, since later draws depend on the first. So
  is one that is unreadable or out of range, or whose ticket is of another run. A refusal names the
  row, and takes no rating.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError
from stopwise.data.fingerprint import fingerprint
from stopwise.data.outcome import Outcome
from stopwise.data.scale import Scale
from stopwise.data.templates import Template, as_text, fields_of, question_of
from stopwise.formats.cells import name_key
from stopwise.formats.scores import parse_scores
from stopwise.formats.stamp import STAMP
from stopwise.formats.tables import read_rows
from stopwise.formats.writing import write_table
from stopwise.scorers.column import Column
from stopwise.scorers.jobs import Job, JobScorer, Replies, Returned, Told

UNRATABLE = "unratable"
_OWN_COLUMNS = frozenset(map(name_key, ("ticket", "scale", "rating", "note", STAMP)))


class Manual(JobScorer):
    """People, who rate the rows of a sheet. Both sides of a comparison share one sheet.

    With a `column`, raters see the question, any expected answer and that column's response, and
    nothing that tells whose response it is. Without one, they see all that is known of the item.
    """

    concurrency = 50
    is_fixed = True
    shared_job = "raters"
    file_name = "sheet.csv"
    what_goes_out = "the sheet to rate"

    def __init__(self, column: str | None = None, *, rubric: str | None = None) -> None:
        self.response_column = column or None
        self._responses = Column(column) if column else None
        self._rubric = Template(rubric, "rubric") if rubric else None
        self.name = f"manual:{column}" if column else "manual"
        self.fingerprint = "manual-" + fingerprint(column, rubric)

    def check_items(self, items: Sequence[Any]) -> None:
        if self._responses is not None:
            self._responses.check_items(items)
        for item in items:
            self.shown(item)

    def shown(self, item: Any) -> dict[str, str]:
        """Return what a rater sees of an item, by column."""
        known = fields_of(item)
        if self._responses is None:
            shown = {name: as_text(name, value) for name, value in known.items() if value != ""}
        else:
            shown = {"question": question_of(item)} if str(known.get("text", "")).strip() else {}
            shown |= {"expected answer": str(known["answer"])} if "answer" in known else {}
            shown["response"] = self._responses(item)
        return shown | ({"rubric": self._rubric.fill(item)} if self._rubric else {})

    def write(self, job: Job, path: Path) -> list[Path]:
        """Lay out the open rows. Their order, that of the tickets, says nothing about sides."""
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: a sheet is written as CSV. Give --out the ending .csv.")
        waiting = {request.ticket: request.scorer.shown(request.item) for request in job.requests}
        names = dict.fromkeys(name for shown in waiting.values() for name in shown)
        headings = {n: f"item's {n}" if name_key(n) in _OWN_COLUMNS else n for n in names}
        rows = [
            {"ticket": ticket}
            | {heading: waiting[ticket].get(name) for name, heading in headings.items()}
            | {"scale": _range(job.scale), "rating": None, "note": None}
            for ticket in sorted(waiting)
        ]
        write_table(rows, path)
        return [path]

    def how_to_answer(self, job: Job, written: Sequence[Path]) -> str:
        tell = job.tell_command(written)
        return f"Rows to rate: {len(job.requests):,}. Fill in the rating column, then: {tell}"

    def read(self, job: Job, told: Told) -> Returned:
        """Read sheets. One bad row refuses them all, so that it can be fixed and told again."""
        requests = {request.ticket: request for request in job.requests}
        fresh: Replies = {}
        blank: set[str] = set()
        repeated = 0
        for place, row, score in (row for path in told.paths for row in _rows(path)):
            ticket = row["ticket"].casefold()
            if ticket not in requests and ticket not in job.answered:
                raise _unknown_ticket(place, row["ticket"], job.folder)
            rating = _rating(row, score, job.scale, place)
            earlier = job.answered[ticket].reply if ticket in job.answered else fresh.get(ticket)
            if rating is None:
                blank.add(ticket)
            elif earlier is None:
                shown = requests[ticket].scorer.shown(requests[ticket].item)
                fresh[ticket] = replace(rating, response=shown.get("response"))
            elif earlier.score == rating.score:
                repeated += 1
            else:
                raise _conflict(place, rating, earlier, in_journal=ticket in job.answered)
        blank -= fresh.keys() | job.answered.keys()
        notes = [f"Ratings: {len(fresh):,} new, {repeated:,} told before, {len(blank):,} blank."]
        if blank:
            notes.append(
                "Blank rows are still awaited. Later ratings count only once those are filled in."
            )
        return Returned(fresh, notes)


def _rows(sheet: Path) -> list[tuple[str, Mapping[str, str], float | None]]:
    """Return the place, the cells and the number of each row that is not empty."""
    rows = read_rows(sheet, ["ticket", "rating"], ["note"])
    cells = ["" if _is_unratable(row["rating"]) else row["rating"] for _, row in rows]
    scores = parse_scores(cells, lambda at: rows[at][0])
    return [
        (place, row, score)
        for (place, row), score in zip(rows, scores, strict=True)
        if row["ticket"] or row["rating"]
    ]


def _range(scale: Scale) -> str:
    return f"from {scale.low:g} to {scale.high:g}"


def _rating(
    row: Mapping[str, str], score: float | None, scale: Scale, place: str
) -> Outcome | None:
    if _is_unratable(row["rating"]):
        return Outcome(failure=UNRATABLE, message=row["note"] or "the rater could not rate it")
    if score is None:
        return None
    # "yes" and "80%" mean 1 and 0.8, which on any other scale is not what the rater meant.
    is_plain = re.search(r"\d", row["rating"]) and "%" not in row["rating"]
    fits = is_plain or (scale.low, scale.high) == (0, 1)
    if not (fits and scale.low <= score <= scale.high):
        raise InputError(
            f"{place}: the rating {row['rating']!r:.40} is not a number {_range(scale)}. "
            "Correct it, and tell the sheet again."
        )
    return Outcome(score, metrics={"note": row["note"]} if row["note"] else {})


def _unknown_ticket(place: str, ticket: str, folder: Path) -> InputError:
    if not ticket:
        return InputError(f"{place}: this rating has no ticket. Put it back, or delete the row.")
    return InputError(
        f"{place}: the ticket {ticket!r:.40} is not one of the run in {folder}. Tell the sheet "
        "to the run that it came from, with its tickets unchanged and no rows added."
    )


def _is_unratable(cell: str) -> bool:
    return cell.casefold() in (UNRATABLE, "unrateable")


def _conflict(place: str, rating: Outcome, earlier: Outcome, *, in_journal: bool) -> InputError:
    now, before = (UNRATABLE if o.score is None else f"{o.score:g}" for o in (rating, earlier))
    if not in_journal:
        return InputError(f"{place}: rated {now} here and {before} in a row above. Keep one.")
    return InputError(
        f"{place}: rated {now} here, but the run was already told {before}, and later draws "
        "depend on that. Put the first rating back or clear the cell, and tell the sheet again."
    )
