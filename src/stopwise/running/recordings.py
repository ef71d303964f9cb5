"""The calls of a stored run that is replayed, and the judges that graded them."""

from typing import NamedTuple

from stopwise.data.outcome import Outcome
from stopwise.data.results import Origin
from stopwise.formats.journal import Record, outcome_from, read_journal

JUDGES = "judges"
"""In a journal's header, each role's judge by task: its digest, or None for a built-in grader."""


class RecordedCall(NamedTuple):
    """A draw's item as the journal describes it, its outcome, and its replies by stage."""

    item: Record
    outcome: Outcome
    replies: dict[str, Outcome]


class Recording:
    """One role of a stored run."""

    def __init__(self, origin: Origin) -> None:
        self._journal = read_journal(origin.journal)
        self.folder, self.role = origin.journal.parent, origin.role
        self.header = self._journal.header

    @property
    def judges(self) -> dict[str, str | None] | None:
        """The judge of each task whose grader is known, or None if the journal does not say."""
        return self.header[JUDGES].get(self.role, {}) if JUDGES in self.header else None

    def shown_name(self, name: str) -> str:
        """Turn the name that its scores are read under into the one that its result showed."""
        if self._journal.result is None:
            return name
        began = self._journal.model_names.get(self.role, self.role)
        shown: str = self._journal.stored_result().values["model_names"].get(self.role, began)
        return shown + name.removeprefix(began) if name.startswith(began) else name

    def judged_calls(self) -> list[RecordedCall]:
        """Return the finished calls in draw order, or none if it is known to have had no judge."""
        if self.judges is not None and not any(self.judges.values()):
            return []
        calls: dict[int, RecordedCall] = {}
        items: dict[int, Record] = {}
        replies: dict[int, dict[str, Outcome]] = {}
        for _, record in self._journal.events():
            kind, number = record["type"], record.get("number", -1)
            if kind == "draw" and record["role"] == self.role:
                items[number], replies[number] = record["item"], {}
            elif kind == "reply" and number in items:
                replies[number][record["stage"]] = outcome_from(record)
            elif kind == "outcome" and number in items:
                calls[number] = RecordedCall(items[number], outcome_from(record), replies[number])
        return [calls[number] for number in sorted(calls)]
