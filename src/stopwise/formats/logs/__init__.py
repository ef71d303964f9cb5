"""One reader for each harness's logs. A new format is a module that fits `Reader`, listed here."""

from stopwise.formats.logs import every_eval_ever, helm, inspect_ai, lm_eval, promptfoo, runs
from stopwise.formats.logs.base import Reader

READERS: tuple[Reader, ...] = (runs, helm, inspect_ai, lm_eval, promptfoo, every_eval_ever)
