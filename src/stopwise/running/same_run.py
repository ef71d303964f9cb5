"""Whether a journal belongs to the run that is about to resume it."""

from collections.abc import Mapping
from typing import Any

from stopwise.data.errors import InputError
from stopwise.data.items import ATTACHMENTS, PROMPTS, Items
from stopwise.formats.journal import ASK_TELL, Journal, Record
from stopwise.running.earlier_releases.corrections import Corrections, with_later_settings
from stopwise.running.recordings import JUDGES
from stopwise.scorers.base import Scorer

_FROZEN = ("verb", "seed", "lag", "step")
_BEYOND_ROWS = {
    ATTACHMENTS: "the files or other contents that come with the items",
    PROMPTS: "the text that is sent with each item",
}


def check_same_run(
    journal: Journal, now: Record, items: Items | None, scorers: Mapping[str, Scorer]
) -> list[str]:
    """Refuse a journal whose header is not the one that this run would write `now`.

    Return a warning for each difference that only a later release has made.
    """
    check_same_kind(journal, now["verb"], is_ask_tell=ASK_TELL in now)
    then, corrections = journal.header, Corrections(journal, now, items)
    changes = _changed(*({name: h.get(name) for name in _FROZEN} for h in (then, now)))
    if then.get("lag_widens") and not now["lag_widens"]:
        changes.append("lag (was automatic, and is now set)")
    changes += _changed(with_later_settings(then["settings"], now["settings"]), now["settings"])
    hint = ""
    if then["verb"] == now["verb"]:
        before, after = then["fingerprints"], now["fingerprints"]
        for name in before | after:
            if before.get(name) != after.get(name) and not corrections.explain_input(name):
                changes.append(f"the {name}")
        for kind in _changed_beyond_rows(then, now):
            if not (kind == PROMPTS and corrections.explain(_BEYOND_ROWS[kind])):
                changes.append(_BEYOND_ROWS[kind])
        for role in then["scorers"] | now["scorers"]:
            old, new = (header["scorers"].get(role, {}) for header in (then, now))
            is_same = bool(old and new) and not _changed(old, new)
            is_explained = corrections.explain_scorer(role, scorers.get(role), is_same=is_same)
            if not (is_same or is_explained):
                judge = " or its judge" if any(now.get(JUDGES, {}).get(role, {}).values()) else ""
                changes.append(f"the scorer of the {role} ({old.get('name')}){judge}")
                hint = hint or _closure_hint(old, new)
    if changes:
        raise InputError(
            f"{journal.path.parent}: this run cannot resume, because these changed since it began: "
            f"{'; '.join(changes)}. Put them back, or use another run folder.{hint}"
        )
    return corrections.warnings()


def check_same_kind(journal: Journal, verb: str, *, is_ask_tell: bool) -> None:
    """Keep an ask/tell run to its class, since nothing says which model it was told of."""
    was_ask_tell = ASK_TELL in journal.header
    if was_ask_tell != is_ask_tell or (is_ask_tell and verb != journal.header["verb"]):
        raise InputError(
            f"{journal.path.parent}: the run in this folder was begun by another verb or ask/tell "
            f"class. Use another run folder, or go on with that run: {journal.how_to_resume}"
        )


def _closure_hint(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    if old.get("fingerprint") != new.get("fingerprint"):
        return ""
    return (
        " The function closes over other values. If it is the same model, name "
        f"it: function.fingerprint = {old.get('closure')!r}."
    )


def _changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    shared = (name for name in then if name in now and then[name] != now[name])
    return [f"{name} (was {then[name]!r:.60}, now {now[name]!r:.60})" for name in shared]


def _changed_beyond_rows(then: Record, now: Record) -> list[str]:
    # A run that began before these were digested has nothing to hold them to.
    if "beyond_rows" not in then:
        return []
    before, after = then["beyond_rows"], now["beyond_rows"]
    return [kind for kind in _BEYOND_ROWS if before.get(kind) != after.get(kind)]
