"""Vectors that the user brings, which serve images and other items without text."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from stopwise.data.embedder import Embedder, Embeddings, unit_rows
from stopwise.data.errors import InputError, listed
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, item_label
from stopwise.data.matching import Key
from stopwise.formats.reading import read_items

_COLUMNS = ("vector", "embedding")


class Vectors(Embedder):
    """One vector for each item, found by ``(task, id)``, or by id where that is unambiguous.

    Every item needs one. They cannot embed new text, so ``predict`` reads responses with `Hashed`.

    Parameters
    ----------
    source
        A mapping from an id, or a ``(task, id)`` pair, to a vector; a ``.npz`` file with the
        arrays ``id``, ``vector`` and optionally ``task``; or any items file with a ``vector``
        or ``embedding`` column, which in CSV holds text such as ``[0.1, 0.7]``.

    Examples
    --------
    >>> Vectors({"cat.png": [0, 3], "dog.png": [2, 0]}).embed_items([Item("dog.png")]).tolist()
    [[1.0, 0.0]]
    """

    reads_text = False

    def __init__(self, source: str | os.PathLike[str] | Mapping[Any, Any]) -> None:
        if isinstance(source, Mapping):
            self.name = "vectors"
            keys = [_as_key(key) for key in source]
            rows: Any = list(source.values())
        else:
            self.name = f"vectors:{source}"
            path = Path(source)
            keys, rows = _read_arrays(path) if path.suffix == ".npz" else _read_table(path)
        if repeated := [item_label(*key) for key, count in Counter(keys).items() if count > 1]:
            raise InputError(f"{self.name}: {listed(repeated)} has several vectors. Keep one.")
        self._vectors = unit_rows(self._as_matrix(keys, rows))
        self._rows = {key: row for row, key in enumerate(keys)}
        uses = Counter(item_id for _, item_id in keys)
        self._by_id = {key[1]: key for key in keys if uses[key[1]] == 1}

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint("vectors", list(self._rows), self._vectors.tobytes())

    def covers(self, item: Item) -> bool:
        return self._row_of(item) is not None

    def embed(self, texts: Sequence[str]) -> Embeddings:
        raise InputError(
            f"{self.name}: these vectors cover only their own items, and new text must be "
            "embedded here. Choose hashed, onnx:NAME or openai:NAME."
        )

    def embed_items(self, items: Sequence[Item]) -> Embeddings:
        if lacking := [item_label(item.task, item.id) for item in items if not self.covers(item)]:
            raise InputError(
                f"{self.name}: there is no vector for {listed(lacking)}. "
                "Give one for every item, under the same task and id."
            )
        return self._vectors[np.array([self._row_of(item) for item in items], dtype=np.intp)]

    def _row_of(self, item: Item) -> int | None:
        key = self._by_id.get(item.id)
        if key is None or (key[0] and item.task):
            key = (item.task, item.id)
        return self._rows.get(key)

    def _as_matrix(self, keys: Sequence[Key], rows: Sequence[Any]) -> Any:
        if len(keys) != len(rows) or not keys:
            raise InputError(f"{self.name}: give at least one id, and one vector for each.")
        matrix: list[Any] = []
        for key, row in zip(keys, rows, strict=True):
            try:
                vector = np.array(json.loads(row) if isinstance(row, str) else row, np.float64)
            except (TypeError, ValueError):
                vector = np.zeros(0)
            usable = vector.ndim == 1 and vector.size > 0 and np.isfinite(vector).all()
            if not usable or (matrix and len(vector) != len(matrix[0])):
                raise InputError(
                    f"{self.name}: the vector of {item_label(*key)!r} cannot be used. "
                    "Give lists of finite numbers, all of one length."
                )
            matrix.append(vector)
        return np.array(matrix)


def _as_key(key: Any) -> Key:
    return (str(key[0]), str(key[-1])) if isinstance(key, tuple) else ("", str(key))


def _read_arrays(path: Path) -> tuple[list[Key], Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            ids = arrays["id"].astype(str).tolist()
            tasks = arrays["task"].astype(str).tolist() if "task" in arrays else [""] * len(ids)
            return list(zip(tasks, ids, strict=True)), list(arrays["vector"])
    except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise InputError(
            f"{path}: cannot read vectors ({error}). Save them with "
            "numpy.savez(path, id=list_of_strings, vector=matrix)."
        ) from error


def _read_table(path: Path) -> tuple[list[Key], Any]:
    items = read_items(path)
    column = next((name for name in _COLUMNS if name in items[0].fields), None)
    if column is None:
        raise InputError(f"{path}: there is no vector column. Name it {' or '.join(_COLUMNS)}.")
    return [(item.task, item.id) for item in items], [item.fields.get(column) for item in items]
