"""Named benchmarks as items and results, from a compact table that is built on first use."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl
import pooch
from filelock import FileLock
from rich.console import Console
from rich.progress import track

from stopwise.data.errors import InputError, StopwiseError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, Items
from stopwise.data.results import Results, with_table
from stopwise.data.templates import INSTRUCTION
from stopwise.formats.cache_folder import cache_folder
from stopwise.formats.public.catalogue import BENCHMARKS, PublicBenchmark
from stopwise.formats.public.sources import Source
from stopwise.formats.retries import downloaded

# Fetching a named benchmark's files, each checked against its pinned checksum.

_HOST = "https://raw.githubusercontent.com"
_SILENT_SECONDS = 30


def download(benchmark: PublicBenchmark, source: Source, folder: Path) -> dict[str, Path]:
    """Return where each file is. Those that are in `folder` already, and whole, stay."""
    mirror = os.environ.get("STOPWISE_MIRROR")
    if mirror and not mirror.startswith(("http://", "https://")):
        raise InputError("STOPWISE_MIRROR must be an address that starts with http:// or https://.")
    # A mirror's address may hold a password, so messages leave it out.
    host, named = (mirror.rstrip("/"), "STOPWISE_MIRROR") if mirror else (_HOST, _HOST)
    console, files = Console(stderr=True), source.files
    console.print(
        f"Downloading {benchmark.name} and {len(source.models)} models' results from {named} "
        f"({source.megabytes} MB, once).",
        highlight=False,
        soft_wrap=True,
    )
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        paths = track(files, "", console=console, transient=True, disable=not console.is_terminal)
        return {path: _fetch(host, named, path, files[path], folder) for path in paths}
    finally:
        logger.setLevel(level)


def _fetch(host: str, named: str, path: str, digest: str, folder: Path) -> Path:
    from requests import RequestException  # pooch downloads with it.

    downloader = pooch.HTTPDownloader(timeout=_SILENT_SECONDS)
    url = f"{host}/{quote(path, safe='/@')}"
    fetch = partial(pooch.retrieve, url, f"sha256:{digest}", digest, folder, downloader=downloader)
    try:
        return Path(downloaded(fetch, named))
    except RequestException as error:
        if error.response is None:
            problem = "the server could not be reached, or the connection broke"
        else:
            problem = f"the server answered with status {error.response.status_code}"
    except ValueError:
        problem = "what arrived does not match its checksum, and was discarded"
    mirror = "set STOPWISE_MIRROR to" if named == _HOST else "check that STOPWISE_MIRROR is"
    raise StopwiseError(
        f"Could not download {path} from {named}: {problem}. Run the command again, which keeps "
        f"the files that arrived whole, or {mirror} a copy of {_HOST}. Without internet, give "
        "the benchmark's own file in place of its name. Or run the command once on a connected "
        f"machine with STOPWISE_CACHE=DIR, and copy what is in DIR to {cache_folder()} here."
    )


# Named benchmarks as items and results, from a compact table that is built on first use.

FORMAT = 1
"""Raise it when the table's layout, or the grading of public replies, changes."""
PREFIX = "public:"

_ITEM_COLUMNS = pl.Schema(
    {
        "task": pl.String(),
        "item": pl.String(),
        "text": pl.String(),
        "answer": pl.String(),
        "options": pl.List(pl.String()),
    }
)


class PublicItems(Items):
    """A named benchmark's items, whose public results are the default history."""

    def __init__(self, items: Iterable[Item], benchmark: PublicBenchmark) -> None:
        super().__init__(items, source=benchmark.name)
        self.benchmark = benchmark

    def with_items(self, items: Iterable[Item]) -> "PublicItems":
        return PublicItems(items, self.benchmark)


def named_benchmark(
    source: Any, *, passed_over: Callable[[Path], bool] = lambda _: False
) -> PublicBenchmark | None:
    """Return the benchmark that ``NAME`` or ``public:NAME`` means.

    A path of that name comes first, unless it is `passed_over`.
    """
    if not isinstance(source, str | os.PathLike):
        return None
    given = os.fspath(source)
    name = given.removeprefix(PREFIX).lower().replace("_", "-")
    if os.path.lexists(source) and not (name in BENCHMARKS and passed_over(Path(given))):
        return None
    if name not in BENCHMARKS and given.startswith(PREFIX):
        raise InputError(f"There are no results named {given!r}. Choose from {listed(BENCHMARKS)}.")
    return BENCHMARKS.get(name)


def public_items(benchmark: PublicBenchmark) -> PublicItems:
    rows = _table(benchmark, benchmark.sources[0]).select(_ITEM_COLUMNS.names()).iter_rows()
    shared = {INSTRUCTION: benchmark.instruction} if benchmark.instruction else {}
    items = (
        Item(item, task=task, text=text, answer=answer, fields=_with_options(shared, options))
        for task, item, text, answer, options in rows
    )
    return PublicItems(items, benchmark)


def public_results(benchmark: PublicBenchmark) -> Results:
    first, *added = benchmark.sources
    rows = [_rows(benchmark, first)]
    try:
        rows.extend(_rows(benchmark, source) for source in added)
    except StopwiseError as error:
        # A machine without a network must go on with the cache and the runs that it has.
        warn(f"The newer public results of {benchmark.name} are left out. {error}")
    return Results(pl.concat(rows), source=PREFIX + benchmark.name)


def earlier_histories(history: Results) -> Iterator[Results | None]:
    """Yield what `history` would have been before its named benchmarks gained sources."""
    choices = []
    for benchmark in BENCHMARKS.values():
        added = [
            _rows(benchmark, source).select("model", "item")
            for source in benchmark.sources[1:]
            if not source.models.keys().isdisjoint(history.models) and _path(source).exists()
        ]
        choices.append([added[kept:] for kept in range(len(added) + 1)])
    for choice in product(*choices):
        if later := [rows for sources in choice for rows in sources]:
            table = history.table.join(
                pl.concat(later), on=["model", "item"], how="anti", maintain_order="left"
            )
            yield None if table.is_empty() else with_table(history, table)


def _rows(benchmark: PublicBenchmark, source: Source) -> pl.DataFrame:
    """Return a row for each score that one of a benchmark's sources holds."""
    wide = _table(benchmark, source).drop("options")
    about = [name for name in wide.columns if name in _ITEM_COLUMNS]
    rows = wide.unpivot(index=about, variable_name="model", value_name="score")
    return rows.drop_nulls("score").cast({"score": pl.Float64})


def table_path(benchmark: PublicBenchmark) -> Path:
    """Return the table that is built last, and so exists once all is downloaded."""
    return _path(benchmark.sources[-1])


def _path(source: Source) -> Path:
    name = f"{source.name}-{fingerprint(source.files)[:12]}.parquet"
    return cache_folder() / f"benchmarks-v{FORMAT}" / name


def _with_options(fields: Mapping[str, Any], options: list[str] | None) -> dict[str, Any]:
    return {**fields, "options": options} if options else dict(fields)


def _table(benchmark: PublicBenchmark, source: Source) -> pl.DataFrame:
    """Return a row for each item, with a column of scores for each model."""
    path = _path(source)
    try:
        if path.exists():
            try:
                return pl.read_parquet(path, glob=False)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                warn(f"{path} is damaged, so it is built again.")
                path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():  # Another process may have built it while this one waited.
                _build(benchmark, source, path)
        return pl.read_parquet(path, glob=False)
    except OSError as error:
        raise StopwiseError(
            f"{path.parent}: {error.strerror or error}. Set STOPWISE_CACHE to a folder that can "
            "be written to."
        ) from error


def _build(benchmark: PublicBenchmark, source: Source, path: Path) -> None:
    downloads = path.with_suffix(".downloads")
    files = download(benchmark, source, downloads)
    questions: Iterable[Item]
    if source is benchmark.sources[0]:
        questions = benchmark.read_items(next(iter(files.values())))
    else:
        questions = public_items(benchmark)
    items = {item.id: item for item in questions}
    rows = [(i.task, i.id, i.text, i.answer, i.fields.get("options")) for i in items.values()]
    table = pl.DataFrame(rows, schema=_ITEM_COLUMNS, orient="row")
    for model, scores in source.scores(files, items):
        table = table.with_columns(pl.Series(model, list(map(scores.get, items)), pl.Float64))
    draft = downloads / path.name
    table.write_parquet(draft)
    draft.replace(path)
    shutil.rmtree(downloads)
