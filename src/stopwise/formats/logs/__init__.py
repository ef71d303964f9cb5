"""The logs of other tools that are read as results. None of those tools need be installed.

Formats are recognised by their content. Each has a module in ``READERS``, which says what it gives.
Two more are plain tables: ProEval's (`stopwise.formats.proeval`), and a result of ragas.

In a table of ragas, the file names the model, a digest of the question is the id, and each metric
has a column. An empty cell is a failed judgment, and is unscored, as in ragas's own mean. Lower is
better for ``noise_sensitivity``.

A folder is read with its subfolders, but without hidden files. A wide table in it is read only if
its numbers lie from 0 to 1. A whole part of a metric's name is enough if only one choice has it,
such as ``strict-match`` for ``exact_match,strict-match``.

Seeds, batch sizes, devices, time-outs and keys do not make a run another model, and generation
settings are compared only among runs of one task. Where a log does not name its model, its file or
folder does. A replay takes the plain name if only one of its runs was asked the items.
"""

from stopwise.formats.logs import (
    alpaca_eval,
    deepeval,
    evalplus,
    every_eval_ever,
    harbor,
    helm,
    inspect_ai,
    lighteval,
    lm_eval,
    mt_bench,
    promptfoo,
    runs,
    swe_bench,
    tau2,
    terminal_bench,
)
from stopwise.formats.logs.base import Reader

TABLE_READERS: tuple[Reader, ...] = (swe_bench, terminal_bench, alpaca_eval, mt_bench)
"""Their files are also plain tables, and are read as such when the user names their columns."""

READERS: tuple[Reader, ...] = (
    # lighteval's results would pass for those of lm-eval.
    *(runs, helm, inspect_ai, lighteval, lm_eval, promptfoo, every_eval_ever),
    *(harbor, tau2, deepeval, evalplus),
    *TABLE_READERS,
)
