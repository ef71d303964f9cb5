"""Which column plays which role."""

import shlex
import unicodedata
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.formats.cells import Cells, is_unnamed, name_key, tidy
from stopwise.formats.paths import first_list, is_path, paths_in, step

_ROWS_SEARCHED = 20

USUAL_NAMES: Mapping[str, tuple[str, ...]] = {
    "model": ("model", "model_name model_id", "llm checkpoint"),
    "item": (
        "item",
        "item_id",
        "id question_id sample_id doc_id instance_id example_id problem_id prompt_id qid",
        "uid unique_id test_id case_id",
        "task_id",
        "index idx",
    ),
    "task": ("task", "task_name", "benchmark dataset", "subject", "subset", "category"),
    "variant": ("variant", "phrasing variant_id"),
    "score": (
        "score",
        "correct is_correct acc accuracy pass passed success exact_match grade rating reward",
        "result outcome value",
    ),
    "text": ("text", "question", "problem", "prompt", "instruction", "input", "query"),
    "answer": (
        "answer",
        "target reference ground_truth gold expected ideal",
        "correct_answer expected_answer expected_output reference_answer gold_answer",
        "golden_answer golden_answers true_answer gt_answer",
    ),
    "response": ("response", "output", "completion", "model_output", "prediction"),
}
"""For each role, groups of names. An earlier group wins, and two names of one group conflict."""


def expected_names(named: Mapping[str, str]) -> list[str]:
    """List every name that marks a row as the header."""
    usual = (name for groups in USUAL_NAMES.values() for name in " ".join(groups).split())
    return [*usual, *named.values()]


def column_named(cells: Cells, name: str) -> str | None:
    """Find a column by its exact name, as a path that leads somewhere, or in any letter case."""
    if name in cells.columns:
        return name
    # A path may start at the list that a file wraps around its rows.
    if (parts := first_list(name)) and parts[0] not in cells.columns:
        return column_named(cells, parts[1])
    if is_path(name) and any(value is not None for value in cells.values(name)):
        return name
    fitting = [column for column in cells.columns if name_key(column) == name_key(name)]
    return fitting[0] if len(fitting) == 1 else None


def candidates(cells: Cells, role: str, taken: Collection[str] = ()) -> list[str]:
    """Return the columns that have the best of a role's usual names."""
    keys = {name: name_key(name) for name in cells.columns if name not in taken}
    for group in USUAL_NAMES[role]:
        usual = {name_key(name) for name in group.split()}
        if found := [name for name, key in keys.items() if key in usual]:
            return found
    return []


def nested_candidates(cells: Cells, role: str) -> list[str]:
    """Return the paths to values inside the cells that have one of a role's usual names."""
    first = cells.head(_ROWS_SEARCHED)
    found = {
        path: name_key(key)
        for name in first.columns
        for cell in first.values(name)
        for path, key, value in paths_in(cell, step(name))
        if not isinstance(value, dict | None)
    }
    # A path through a list gives a row several values, which only questions and keys may have.
    if role not in ("text", "answer"):
        found = {
            path.replace("[]", "[0]"): key
            for path, key in found.items()
            if "[]" not in path or all(len(values or ()) < 2 for values in cells.values(path))
        }
    usual = [name_key(name) for name in " ".join(USUAL_NAMES[role]).split()]
    if role == "text":  # Inside a cell, a text may as well be a response's or an option's.
        usual.remove("text")
    return [path for name in usual for path, key in found.items() if key in (name, f"{name}s")]


def column_flag(role: str, path: str) -> str:
    """Write the option that gives a role its column, ready for a shell."""
    return f"--column {shlex.quote(f'{role}={path}')}"


def path_hint(cells: Cells, role: str) -> str:
    """Say where inside the cells a role may be, as a sentence to add to a refusal."""
    # The other roles that a table cannot do without would only be refused next.
    roles = {"item": ("item", "text", "score", "model"), "score": ("score", "model")}
    flags = [
        column_flag(other, path)
        for other in roles.get(role, (role,))
        if not candidates(cells, other)
        for path in nested_candidates(cells, other)[:1]
    ]
    return f" The rows hold further records, so try {' '.join(flags)}" if flags else ""


def find_columns(cells: Cells, roles: Iterable[str], named: Mapping[str, str]) -> dict[str, str]:
    """Map roles to columns. `named` overrides the usual names, and "" says that there is none."""
    roles = [role for role in roles if named.get(role) != ""]
    given = {role: column_named(cells, named[role]) for role in roles if role in named}
    found = {role: name for role, name in given.items() if name is not None}
    for role in roles:
        if role in found:
            continue
        fitting = candidates(cells, role, found.values())
        if len(fitting) > 1:
            raise InputError(
                f"{cells.source}: the {role} could be any of the columns {listed(fitting)}. "
                f"Name one with --column {role}=NAME (columns= in Python)."
            )
        if fitting:
            found[role] = fitting[0]
        # One set of names serves all the files of a command, so a file may well lack one.
        if role in named and (fitting or role not in ("text", "answer", "response")):
            instead = f"{fitting[0]!r} is its {role}" if fitting else f"it has no {role}"
            warn(f"{cells.source}: there is no column {named[role]!r}, so {instead}.")
    return found


def with_row_labels(cells: Cells, found: Mapping[str, str]) -> dict[str, str]:
    """Take a first column without a name, as pandas writes its index, for the ids."""
    first = next(iter(cells.columns), "")
    return ({"item": first} if is_unnamed(first) else {}) | dict(found)


def no_column(cells: Cells, role: str, remedy: str = "") -> InputError:
    if not cells.columns:
        return InputError(f"{cells.source}: it is empty. Give a header and at least one row.")
    return InputError(
        f"{cells.source}: no column holds the {role}; the header has "
        f"{listed(cells.columns, most=12)}. Name it with --column {role}=NAME{remedy}."
        + path_hint(cells, role)
    )


# Columns that identify something: ids, and the names of models, tasks and variants.

_TIDY = r"^[!-~]([ -~]*[!-~])?$"
# 1.2E+07, 1,001, digits of another width, or what a spreadsheet or pandas leaves for no value.
_REFORMATTED = r"^(\d\.\d+E\+\d+|\d{1,3}([, \u{a0}]\d{3})+|[０-９]+|#[A-Z/0]+[!?]?|NaN|nan)$"
_WHOLE_WITH_POINT = r"^(\d+\.0|\d{1,3}(\.\d{3})+)$"


def read_labels(cells: Cells, name: str, role: str, *, required: bool = False) -> pl.Series:
    """Return a column as text, with null for an empty cell.

    Where a person may have typed it, invisible differences go and likely slips get a warning.
    """
    labels = cells.text(name)
    if not cells.exact:
        distinct = labels.unique().drop_nulls()
        suspects = distinct.filter(~distinct.str.contains(_TIDY))
        if changes := {
            old: new or None for old in suspects if (new := tidy(old)) != old or not new
        }:
            labels, distinct = labels.replace(changes), distinct.replace(changes).drop_nulls()
        if role == "item":
            _warn_of_reformatting(cells, name, labels, distinct)
        elif role != "text":
            _warn_of_near_twins(cells, name, distinct)
    elif required and (labels == "").any():
        labels = labels.replace("", None)
    if labels.has_nulls():
        place = cells.place(labels.is_null().arg_true()[0], name)
        if required:
            can_derive = role == "item" and candidates(cells, "text")
            derive = " For ids made from the questions, give --column item= with no name."
            raise InputError(
                f"{place}: the {role} is missing. Fill it in, or delete the row."
                + (derive if can_derive else "")
            )
        if role == "task" and not cells.exact and labels.null_count() < len(labels):
            warn(f"{place}: rows such as this have no task. If cells are merged, fill them in.")
    return labels


def content_id(content: object) -> str:
    """Derive an id from a question. Unlike a row number, it survives sorting and filtering."""
    plain = " ".join(tidy(content).split()) if isinstance(content, str) else content
    return fingerprint(plain)[:12]


def _warn_of_reformatting(cells: Cells, name: str, ids: pl.Series, distinct: pl.Series) -> None:
    odd = distinct.filter(distinct.str.contains(_REFORMATTED))
    dotted = distinct.filter(distinct.str.contains(".", literal=True))
    if odd.is_empty() and dotted.str.contains(_WHOLE_WITH_POINT).all():
        odd = dotted
    if not odd.is_empty():
        row = ids.is_in(odd.implode()).arg_true()[0]
        warn(
            f"{cells.place(row, name)}: the id {ids[row]!r} looks reformatted as a number. It is "
            "kept as typed; if it should match other files' ids, save the column as text."
        )


def _warn_of_near_twins(cells: Cells, name: str, distinct: pl.Series) -> None:
    first: dict[str, str] = {}
    for label in distinct.sort():
        twin = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            warn(
                f"{cells.source}, column {name!r}: {twin!r} and {label!r} count as different. "
                "If they are one, spell them alike."
            )
            return
