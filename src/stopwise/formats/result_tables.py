"""Results from a plain table: long (a row per score) or wide (a column per model)."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from stopwise.data.errors import InputError, listed, warn
from stopwise.formats import proeval
from stopwise.formats.cells import Cells, as_text, is_unnamed, name_key
from stopwise.formats.columns import (
    candidates,
    column_named,
    find_columns,
    no_column,
    with_row_labels,
)
from stopwise.formats.found import Found, Part
from stopwise.formats.grids import TOTALS
from stopwise.formats.labels import content_id, read_labels
from stopwise.formats.metrics import choose_metric, must_choose, named_metric
from stopwise.formats.options import Options
from stopwise.formats.scores import holds_scores, score_column

WIDE = "wide table"
_ROLES = ("model", "item", "task", "variant", "text", "answer", "response")
_NOT_SCORES = TOTALS | {
    *("epoch", "repeat", "run", "seed", "trial", "year", "date", "temperature"),
    *("weight", "difficulty", "level", "label", "length", "tokens", "cost", "latency"),
    *("note", "notes", "comment", "comments"),
}


def table_results(cells: Cells, name: str, options: Options) -> Found:
    """Read a table whose `name` stands in for the model where no column gives one."""
    if not len(cells):
        raise InputError(f"{cells.source}: there are no results. Give a header and a row or more.")
    if proeval.recognises(cells):
        roles = find_columns(cells, ("item", "text", "answer"), options.columns)
        about = _about_items(cells, with_row_labels(cells, roles))
        rows = proeval.rows(cells, about, name)
        return Found([Part(cells.source, "ProEval", "1 - label", rows)])
    roles = find_columns(cells, _ROLES, options.columns)
    score = _score_name(cells, roles, options)
    if score is None:
        return _wide(cells, with_row_labels(cells, roles), options)
    return Found([_long(cells, roles | {"score": score}, name, options)])


def _score_name(cells: Cells, roles: Mapping[str, str], options: Options) -> str | None:
    """Return the column of scores, or None for a wide table."""
    if options.columns.get("score") == "":
        return None
    if named := options.columns.get("score"):
        found = column_named(cells, named) or column_named(cells, "score" if cells.exact else named)
        if found is None:
            raise no_column(cells, "score", f", not {named!r}")
        return found
    if asked := [c for metric in options.metrics if (c := column_named(cells, metric))]:
        return asked[0]
    usual = candidates(cells, "score", roles.values())
    if not usual and "model" not in roles:
        return None
    if "item" not in roles and "text" not in roles:
        raise no_column(cells, "item", ". Results need a row for each model and item")
    return _unasked_score(cells, roles, usual, options.metrics)


def _unasked_score(
    cells: Cells, roles: Mapping[str, str], usual: list[str], wanted: Sequence[str]
) -> str:
    """Take the column called score, or else the only one that could be meant."""
    is_obvious = [name_key(name) for name in usual] == ["score"]
    others = (
        [] if is_obvious and "model" in roles else _score_like(cells, [*roles.values(), *usual])
    )
    if usual:
        others = [name for name in others if _within_unit_range(cells, name)]
    choices = usual if is_obvious else [*usual, *others]
    if not choices:
        raise no_column(cells, "score")
    if len(choices) > 1:
        raise must_choose(choices, wanted, cells.source)
    if not usual:
        warn(f"{cells.source}: no column is named score, so {choices[0]!r} was taken for it.")
    elif others:
        warn(
            f"{cells.source}: {usual[0]!r} was read as one model's scores. If {listed(others)} "
            "are models too, add --column score= to read a column for each model."
        )
    elif wanted and not cells.exact and column_named(cells, "metric") is None:
        warn(f"{cells.source}: there is no column {listed(wanted)}, so {usual[0]!r} was read.")
    return choices[0]


def _long(cells: Cells, roles: Mapping[str, str], name: str, options: Options) -> Part:
    rows = _about_items(cells, roles).with_columns(
        model=read_labels(cells, roles["model"], "model", required=True)
        if "model" in roles
        else pl.lit(name),
        score=score_column(cells, roles["score"]),
    )
    if "response" in roles:
        rows = rows.with_columns(response=cells.text(roles["response"]))
    metric = roles["score"]
    if (column := column_named(cells, "metric")) and column not in roles.values():
        rows, metric = _of_one_metric(
            rows, read_labels(cells, column, "metric"), options, cells.source
        )
    identity = [role for role in ("task", "item", "variant") if role in rows.columns]
    if "model" not in roles and rows.n_unique(identity) < len(rows):
        warn(
            f"{cells.source}: no column names the model, so rows with the same id count as "
            f"repeats by one model, {name!r}. If they are not, add --column model=NAME."
        )
    return Part(cells.source, "long table", metric, rows)


def _of_one_metric(
    rows: pl.DataFrame, metrics: pl.Series, options: Options, source: str
) -> tuple[pl.DataFrame, str]:
    """Keep one metric for each task, from a table that has a row for each metric."""
    task = pl.col("task").fill_null("") if "task" in rows.columns else pl.lit("")
    rows = rows.with_columns(task=task, metric=metrics.fill_null(""))
    offered = rows.group_by("task", maintain_order=True).agg(pl.col("metric").unique().sort())
    chosen = {
        task: named_metric(choices, options.metrics, source) or choose_metric(choices, (), source)
        for task, choices in offered.iter_rows()
    }
    kept = rows.filter(pl.col("metric") == pl.col("task").replace_strict(chosen))
    return kept.drop("metric"), ", ".join(dict.fromkeys(chosen.values()))


def _wide(cells: Cells, roles: Mapping[str, str], options: Options) -> Found:
    if "model" in roles:
        raise no_column(cells, "score")
    about = _about_items(cells, roles)
    others = [name for name in cells.columns if name not in roles.values()]
    asked = [name for name in others if name in options.models]
    models = asked or _score_like(cells, roles.values())
    if not models:
        raise no_column(cells, "score", ", or give a column of scores for each model")
    # A grid has a cell for every pair, so an empty one is no sign that the item was asked.
    rows = pl.concat(
        about.with_columns(model=pl.lit(model), score=score_column(cells, model)).drop_nulls(
            "score"
        )
        for model in models
    )
    left_out = [] if asked else [name for name in others if name not in models]
    skipped = f"{cells.source}: the columns {listed(left_out)} were not taken for models' scores."
    return Found([Part(cells.source, WIDE, "score", rows)], [skipped] if left_out else [])


def _score_like(cells: Cells, taken: Collection[str]) -> list[str]:
    free = (name for name in cells.columns if name not in taken and not is_unnamed(name))
    return [n for n in free if name_key(n) not in _NOT_SCORES and holds_scores(cells, n)]


def _within_unit_range(cells: Cells, name: str) -> bool:
    try:
        return bool(score_column(cells, name).is_between(0, 1).all())
    except InputError:
        return False


def _about_items(cells: Cells, roles: Mapping[str, str]) -> pl.DataFrame:
    about = {r: read_labels(cells, roles[r], r) for r in ("task", "variant") if r in roles}
    for role in {"text", "answer"} & roles.keys():
        about[role] = (
            cells.text(roles[role])
            if cells.exact
            else pl.Series(map(as_text, cells.prose(roles[role])), dtype=pl.String)
        )
    if "item" in roles:
        about["item"] = read_labels(cells, roles["item"], "item", required=True)
    elif "text" in roles and "variant" not in roles:
        texts = read_labels(cells, roles["text"], "text", required=True)
        about["item"] = texts.replace_strict({text: content_id(text) for text in texts.unique()})
    else:
        raise no_column(cells, "item")
    return pl.DataFrame(about)
