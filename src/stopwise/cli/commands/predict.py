"""``stopwise predict``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.embedder_flags import EmbedderFlags
from stopwise.cli.flags import OutputFlags, ScaleFlags
from stopwise.cli.read_flags import ReadFlags
from stopwise.data.errors import InputError


def command(
    results: list[Path],
    /,
    *,
    items: str | None = None,
    method: Literal["default", "pkps", "dkps"] = "default",
    families: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    out: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    confidence: float = 0.95,
    seed: int = 0,
    scale: ScaleFlags = ScaleFlags(),
    embedding: EmbedderFlags = EmbedderFlags(),
    reading: ReadFlags = ReadFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Fill the gaps in a leaderboard from results already paid for.

    Parameters
    ----------
    results
        Files or folders of results, with or without responses.
    items
        All the items of each task. Without it, a task is the items that any model answered.
    method
        pkps is the published method, and dkps its special case for shared items.
    families
        A table with the columns model and family. By default, families are guessed from names.
    out
        Also write every cell to this CSV, JSON Lines or Parquet file.
    confidence
        The level of the intervals.
    seed
        Seeds the subsamples.
    """
    from stopwise.api.predict import predict
    from stopwise.cli.output import check_output, note, present
    from stopwise.formats.reading import read_items, read_results
    from stopwise.formats.writing import check_destination, write_table

    check_output(output)
    if out is not None:
        check_destination(out)
        if any(p and Path(str(p)).resolve() == out.resolve() for p in (*results, items, families)):
            raise InputError(f"{out}: --out would overwrite an input. Choose another file.")
    result = predict(
        read_results(results, **reading.as_options()),
        None if items is None else read_items(items, **reading.as_item_options()),
        method=method,
        families=families,
        embedder=embedding.load(),
        confidence=confidence,
        rng=seed,
        **scale.as_options(),
    )
    if out is not None:
        write_table(result.to_dict()["cells"], out)
        note(f"The cells are in {out}.")
    return present(result, output)
