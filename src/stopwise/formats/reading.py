"""`read_items` and `read_results`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from stopwise.data.errors import InputError, warn
from stopwise.data.history import with_questions
from stopwise.data.items import Item, Items, item_label
from stopwise.data.matching import matched_rows, same_question
from stopwise.data.results import Reading, Results, keep_metrics, marked_table, of_models, read_as
from stopwise.formats.attachments import with_attachments
from stopwise.formats.item_files import collect_items, is_for_runs, items_in, open_items
from stopwise.formats.log_results import log_parts
from stopwise.formats.metrics import must_choose, named_metric
from stopwise.formats.options import Options, is_path
from stopwise.formats.public.store import named_benchmark, public_items, public_results
from stopwise.formats.result_tables import WIDE, table_results
from stopwise.formats.separate_runs import kept_apart, merged
from stopwise.formats.sources import Part, Sources, open_sources

# All the results in a set of sources.

_KEY = ("task", "item", "variant")


def collect_parts(sources: Sources, options: Options) -> list[Part]:
    """Turn every log and table into rows, and add what is left out to `sources.skipped`."""
    parts = list(log_parts(sources, options))
    for number, table in enumerate(sources.tables, 1):
        with sources.skipping(in_folder=table.in_folder):
            found = table_results(table.cells, table.name, options)
            if table.in_folder:
                _check_stray(found.parts[0])
            run = table.cells.path.resolve() if table.cells.path else PurePath(str(number))
            parts += [replace(part, run=run) for part in found.parts]
            sources.skipped += found.skipped
    if not parts:
        raise sources.nothing("results")
    # An imported table holds the metric that was chosen then, under the name score.
    may_be_imported = any(table.cells.exact for table in sources.tables)
    if options.metrics and not (options.is_shared or may_be_imported):
        _check_metric_was_read(parts, options.metrics, sources.name)
    return kept_apart(parts)


def _check_metric_was_read(parts: Sequence[Part], wanted: Sequence[str], source: str) -> None:
    """Refuse a metric that no file has. A file's plain score may stand beside another's metric."""
    if {part.metric for part in parts} == {"score"} and not named_metric(["score"], wanted, source):
        raise must_choose(["score"], wanted, source)


def joined(parts: Sequence[Part], source: str) -> Results:
    """Make one table of the parts, and warn where they cannot be about the same questions."""
    parts = [part for part in parts if not part.rows.is_empty()]
    tables = [marked_table(Results(part.rows)) for part in parts]
    if len({part.source for part in parts if "text" in part.rows.columns}) > 1:
        _compare_questions(parts, tables)
    of_losses = (table for part, table in zip(parts, tables, strict=True) if part.is_loss)
    losses = (task for table in of_losses for task in table["task"].unique())
    readings = (
        (model, Reading(part.metric, part.origin))
        for part, table in zip(parts, tables, strict=True)
        for model in table["model"].unique()
    )
    results = Results(pl.concat(tables, how="diagonal"), source=source, losses=losses)
    keep_metrics(results, (part.rows for part in parts))
    return read_as(results, readings)


def _check_stray(part: Part) -> None:
    """Any table with ids and a column of numbers has the shape of a wide one."""
    if part.format == WIDE and not part.rows["score"].is_between(0, 1).all():
        raise InputError(
            f"{part.source}: its numbers are not scores from 0 to 1. To read it, name the file."
        )


def _compare_questions(parts: Sequence[Part], tables: Iterable[pl.DataFrame]) -> None:
    questions = pl.concat(
        table.drop_nulls("text").unique(_KEY).select(*_KEY, "text", source=pl.lit(part.source))
        for part, table in zip(parts, tables, strict=True)
    )
    rivals = (
        questions.unique([*_KEY, "text"], keep="first", maintain_order=True)
        .group_by(_KEY)
        .agg("text", "source")
        .filter(pl.col("text").list.len() > 1)
        .sort(_KEY)
    )
    clashes = [
        (item_label(*key), sources[0], source)
        for *key, texts, sources in rivals.iter_rows()
        for text, source in zip(texts[1:], sources[1:], strict=True)
        if not same_question(texts[0], text)
    ]
    if clashes:
        labels = dict.fromkeys(label for label, _, _ in clashes)
        warn(
            f"{len(labels):,} ids have different questions in different files, such as "
            f"{clashes[0][0]!r} in {clashes[0][1]} and "
            f"{clashes[0][2]}. They are paired by their texts where that is "
            "possible. If they are different benchmarks, give them different task names."
        )


# `read_items` and `read_results`.


def read_items(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    split: str = "test",
    sheet: str | None = None,
) -> Items:
    """Read a benchmark's questions.

    Each row is an item, and its other columns become the item's `fields`. Without a column of
    ids, an id is derived from the question's text. Results and logs give one item for each task,
    id and variant that they mention. A run's folder is refused, as it holds only those it drew.

    Parameters
    ----------
    source
        Anything that `read_results` takes, a list of `Item`, or a benchmark's name, such as
        ``"gsm8k"``.
    columns
        The column for a role, where it has none of the usual names, as in ``{"item": "qid"}``.
        The roles are item, task, variant, text and answer.
    split
        The split to read from a dataset's folder, a ``split`` column or HELM's logs. ``"all"``
        reads every split of a dataset.
    sheet
        As in `read_results`.

    Notes
    -----
    `stopwise.formats` lists the kinds of file and the usual names of columns.
    `stopwise.formats.layouts` says how options, passages, images, tools and expected answers are
    found.

    Of a folder with splits, or a file with a ``split`` column, only `split` is read. A dataset with
    a single split is read whatever its name. If ``"all"`` meets one id in several splits, the ids
    become ``test/0``, ``dev/0`` and so on. Files without a header, or whose ids clash, each become
    a task that is named after the file.

    Rows that repeat earlier ones count as items, as they do in published scores, with a warning. A
    file in which more than a quarter are repeats is refused.

    Examples
    --------
    >>> items = read_items([{"id": "007", "question": "2 + 2?", "answer": 4, "level": 1}])
    >>> items[0]
    Item(id='007', task='', text='2 + 2?', answer='4', variant=None, fields={'level': 1})
    """
    if isinstance(source, Items):
        return source
    options = Options.of(columns=columns, split=split, sheet=sheet)
    if benchmark := named_benchmark(source, passed_over=partial(is_for_runs, options=options)):
        return public_items(benchmark)
    if isinstance(source, Results):
        return Items(items_in(source.table), source=source.source)
    if isinstance(source, list | tuple) and all(isinstance(entry, Item) for entry in source):
        return Items(with_attachments(source))
    sources = open_items(_unwrapped(source), options)
    items = Items(with_attachments(collect_items(sources, options)), source=sources.name)
    _say_skipped(sources)
    return items


def read_results(
    source: Any,
    *,
    metric: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    models: str | Sequence[str] | None = None,
    merge: str | Sequence[str] | None = None,
    items: Any = None,
    split: str = "test",
    sheet: str | None = None,
) -> Results:
    """Read recorded scores, from plain tables, harnesses' logs or stopwise's own runs.

    Errored samples are unscored, never zeros, and scores are never rescaled. What is skipped in
    a folder is named in a warning.

    Parameters
    ----------
    source
        A file, a folder, a pandas, Polars or Arrow table, a list of dicts, or a list of those.
        Tables may be long (model, item, score) or wide (a column for each model). Logs may come
        from Inspect AI, lm-evaluation-harness and the other tools of `stopwise.formats.logs`.
        ``"public:NAME"`` gives the public results of a named benchmark.
    metric
        The metric, scorer or column to read where there are several. Given a list, each task
        takes the first that it has.
    columns
        The column for a role, where it has none of the usual names, as in ``{"item": "qid"}``.
        The roles are model, task, item, score, variant, response, text and answer.
    models
        Keep only these models.
    merge
        Runs to count as repeats of one model: ``"NAME"`` for those of that name which have the
        same settings, or ``"NAME=RUN,RUN"`` for any. Give a list for several models.
    items
        The questions, for scores that are kept without them: anything that `read_items` takes.
        Rows that lack their text or answer get it from here.
    split
        The split to read from HELM's logs.
    sheet
        The sheet to read from a workbook that has several.

    Notes
    -----
    `stopwise.formats` lists the kinds of file and the usual names of columns.

    **Scores** may be written in these ways:

    - ``0.5``, ``0,5``, ``5e-1`` and ``50%`` are 0.5. So is partial, and ``P`` beside C or I.
    - true, yes, pass, correct, right, C, T, Y and ✓ are 1. So is ``P`` beside F.
    - false, no, fail, incorrect, wrong, I, F, N and ✗ are 0.
    - An empty cell, ``-``, NA, n/a, NaN, null and None are unscored. In a wide table, that means
      that the model was not asked.

    ``85`` is 85, and a score less than a millionth above 1 is 1. Anything else is refused with its
    row and column, as are ``1,250`` where no other cell shows a decimal comma, and a bare ``70``
    among percentages. Without a usual name, a column is the score only if it says so, as ``f1``,
    ``judge_score`` or cells of pass and fail do. Otherwise `metric` must name it.

    **A long table** has a row for each score, and repeated rows are repeats.

    - Without a model column it holds one model, named after the file. If an item then has several
      rows, number them in a column such as ``trial`` or ``epoch``, or give ``{"model": ""}``.
    - If a column such as ``metric`` or ``score_name`` names each row's metric, one is read for each
      task. In Langfuse's export of scores, ``name`` is the metric and the trace is the item.
    - A column such as ``checkpoint``, ``agent`` or ``temperature`` that varies on one item makes
      different models of one name. So does any column of labels under each of which the items
      recur, unless it names raters or trials.
    - A column ``lower_is_better`` marks the rows of such tasks, and a replay follows it.

    **A wide table** has a row for each question and a column of scores for each model.

    - Columns of text, and those with names such as ``average``, ``difficulty``, ``price`` or
      ``prompt_tokens``, are not taken for models, and a warning lists them. `models` chooses.
    - Numbers beside a single ``response``, or with names such as ``f1`` and ``faithfulness``, are
      one model's metrics, and `metric` chooses one.
    - A table is not taken for wide if its columns are on different scales, seem to describe the
      items, or hold nested records. ``columns={"score": ""}`` reads it as wide anyway.

    Examples
    --------
    >>> results = read_results({"id": ["a", "b"], "old": ["pass", "fail"], "new": ["85%", None]})
    >>> results.table.select("model", "item", "score").rows()
    [('old', 'a', 1.0), ('old', 'b', 0.0), ('new', 'a', 0.85)]
    """
    options = Options.of(
        metric=metric,
        columns=columns,
        models=models,
        merge=merge,
        items=items,
        split=split,
        sheet=sheet,
    )
    return results_from(source, options)


def results_from(source: Any, options: Options, *, ignore: Sequence[Path] = ()) -> Results:
    """Do the work of `read_results`, passing over the files in `ignore`."""
    source = _with_public_results(source)
    if isinstance(source, Results):
        return completed(source, options)
    sources = open_results(source, options, ignore=ignore)
    results = joined(collect_parts(sources, options), sources.name)
    _say_skipped(sources)
    return completed(results, options)


def open_results(source: Any, options: Options, *, ignore: Sequence[Path] = ()) -> Sources:
    """Open files and tables of results, among which a benchmark's name stands for its own."""
    entries = _with_public_results(source)
    tables = _unwrapped([entries] if isinstance(entries, Results) else entries)
    return open_sources(tables, options, ignore=ignore)


def completed(results: Results, options: Options) -> Results:
    """Merge and keep the models that were asked for, and add the questions kept elsewhere."""
    results = merged(results, options.merges, may_be_absent=options.is_shared)
    if options.models:
        results = of_models(results, options.models)
    for source in options.items:
        items = read_items(
            source, columns=options.columns, split=options.split, sheet=options.sheet
        )
        if matched_rows(results, items).is_empty():
            warn(f"{results.source}: no ids match those of {items.source}, so it adds no text.")
        else:
            results = with_questions(results, items)
    return results


def _with_public_results(source: Any) -> Any:
    """Put results in the place of each benchmark's name."""
    if not isinstance(source, list | tuple):
        return public_results(benchmark) if (benchmark := named_benchmark(source)) else source
    entries = [_with_public_results(entry) if is_path(entry) else entry for entry in source]
    return entries[0] if len(entries) == 1 and isinstance(entries[0], Results) else entries


def _unwrapped(source: Any) -> Any:
    if isinstance(source, list | tuple):
        return [marked_table(entry) if isinstance(entry, Results) else entry for entry in source]
    return source


def _say_skipped(sources: Sources) -> None:
    if sources.skipped:
        warn(f"{sources.name}: skipped the following.{sources.reasons()}")
