"""``stopwise ability``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from stopwise.cli.flags import OutputFlags, PoolFlags, RunFlags
from stopwise.cli.model_flags import ModelFlags
from stopwise.cli.read_flags import ReadFlags
from stopwise.data.errors import InputError


def command(
    items: str,
    /,
    *,
    model: ModelFlags,
    width: float | None = None,
    templates: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    changes: Annotated[str | None, Parameter(metavar="KINDS")] = None,
    paraphraser: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    diagnostics: bool = False,
    per_item: int | None = None,
    over: Literal["reruns", "population"] = "reruns",
    method: Literal["default", "cba", "laat"] = "default",
    neyman: bool = False,
    pool: PoolFlags = PoolFlags(),
    reading: ReadFlags = ReadFlags(),
    run: RunFlags = RunFlags(),
    output: OutputFlags = OutputFlags(),
) -> int:
    """Measure a model's score over the ways of wording its questions.

    Parameters
    ----------
    items
        The questions, with one row for each variant if they list their phrasings.
    width
        Certify the score, and stop when high minus low is at most this. With neither a width nor
        a budget, every item is asked.
    templates
        Templates that hold {text}: one on each line, or a JSON or YAML list or mapping.
    changes
        Built-in changes, separated by commas: order, labels, layout.
    paraphraser
        A model that rewords each question: openai:NAME, python:MODULE:FUNCTION or command:PROGRAM.
    diagnostics
        Also report the bias of the original wording and the most fragile items.
    per_item
        Phrasings for each visit to an item: 1, or 3 with diagnostics or cba.
    over
        Which mean: of endless reruns, or of the population behind the items.
    method
        cba is the published bootstrap, and laat the published adaptive test, which needs a history.
    neyman
        With cba, give more calls to the items that varied in a pilot.
    """
    from stopwise.api.ability import ability
    from stopwise.cli.job import load_inputs, run_verb
    from stopwise.cli.models import load_text_model
    from stopwise.formats.template_list import read_templates

    kind = model.model.partition(":")[0]
    if kind in ("inspect", "lm-eval"):
        raise InputError(f"{kind}: words its own questions. Give ability a file and a live model.")
    if kind in ("column", "manual") and (templates or changes or paraphraser):
        raise InputError(f"{kind} cannot answer new phrasings. List the variants with the items.")
    inputs = load_inputs(items, model, pool, reading)
    return run_verb(
        ability,
        run,
        output,
        inputs.scorers["model"],
        inputs.items,
        width=width,
        templates=None if templates is None else read_templates(templates),
        changes=changes or (),
        paraphraser=paraphraser and load_text_model(paraphraser, model, role="paraphraser"),
        diagnostics=diagnostics,
        per_item=per_item,
        over=over,
        method=method,
        neyman=neyman,
        **inputs.options,
    )
