"""Turning the text of ``--model`` and its kin into scorers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stopwise.cli.model_flags import ModelFlags
from stopwise.data.errors import InputError, listed
from stopwise.data.items import Items
from stopwise.data.results import Results
from stopwise.scorers.base import Scorer
from stopwise.scorers.replay import Replay


@dataclass(frozen=True, kw_only=True)
class ModelContext:
    """What a scorer may need besides its own name."""

    role: str
    flags: ModelFlags
    items: Items | None
    read: Callable[[Sequence[Path]], Results]


def load_scorer(spec: str, context: ModelContext) -> Scorer:
    kind, _, rest = spec.partition(":")
    if kind not in _LOADERS:
        raise InputError(
            f"--{context.role} is {spec!r}; it must start with one of {listed(_LOADERS, most=20)}."
        )
    return _LOADERS[kind](rest, context)


def split_replay(spec: str) -> tuple[Path, str | None]:
    """Split ``PATH#NAME``. A path or a model's name may itself hold a ``#``."""
    cuts = [at for at, character in enumerate(spec) if character == "#"]
    if not cuts or Path(spec).exists():
        return Path(spec), None
    cut = next((at for at in cuts if Path(spec[:at]).exists()), cuts[0])
    return Path(spec[:cut]), spec[cut + 1 :]


def _replay(spec: str, context: ModelContext) -> Scorer:
    if context.items is None:
        raise InputError("replay: cannot answer new questions. Give a live model.")
    path, name = split_replay(spec)
    return Replay(context.read([path]), context.items, model=name)


_LOADERS: dict[str, Callable[[str, ModelContext], Scorer]] = {"replay": _replay}
