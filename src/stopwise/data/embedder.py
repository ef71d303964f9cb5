"""The one embedding interface, and its default: hashed n-grams."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise.data.arrays import Indices
from stopwise.data.errors import InputError, check_count
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, item_label

Embeddings = NDArray[np.float32]

# Scripts written without spaces are read one character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = rf"[^\W{_UNSPACED}]+|\S"


class Embedder(ABC):
    """Turns texts or items into vectors of unit length, so that a dot product is a cosine.

    For your own, subclass it, set `name` and write `embed`. A run tells that its embedder has
    changed by `fingerprint`, which is a digest of the name unless you override it.

    Attributes
    ----------
    name
        What results call this embedder.
    reads_text
        False if it knows only certain items, so that `embed` cannot serve responses or newly
        written questions.

    Examples
    --------
    >>> class Vowels(Embedder):
    ...     name = "vowels-1"
    ...
    ...     def embed(self, texts):
    ...         counts = np.array([[text.count(v) + 1 for v in "aeiou"] for text in texts])
    ...         return (counts / np.linalg.norm(counts, axis=1, keepdims=True)).astype(np.float32)
    >>> Vowels().embed_items([Item("q", text="Name a river.")]).shape
    (1, 5)
    """

    name: str
    reads_text: bool = True

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever the vectors would."""
        return fingerprint(self.name)

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Embeddings:
        """Return one row for each text: of unit length, or zero for a text with no content."""

    def covers(self, item: Item) -> bool:
        """Say whether `embed_items` can serve this item."""
        return bool(item.text)

    def embed_items(self, items: Sequence[Item]) -> Embeddings:
        """Return one row for each item."""
        for item in items:
            if not self.covers(item):
                raise InputError(
                    f"The item {item_label(item.task, item.id)!r} has no text to embed. Give the "
                    "items a text column, or bring vectors with the embedder vectors:PATH."
                )
        return self.embed([item.text or "" for item in items])

    def __repr__(self) -> str:
        return f"<Embedder: {self.name}>"


class Hashed(Embedder):
    """Counts of words, punctuation and their pairs, hashed into signed buckets.

    It needs no download and no fitting, so a text's vector never depends on the other texts. It is
    not cached, since computing it is faster.

    Parameters
    ----------
    dimensions
        The length of a vector.

    Examples
    --------
    >>> cat, cats, sums = Hashed().embed(["the cat sat", "the cat sat down", "2 + 2 = 4"])
    >>> bool(cat @ cats > 0.8 > cat @ sums)
    True
    """

    name = "hashed"

    def __init__(self, *, dimensions: int = 1024) -> None:
        self.dimensions = check_count("dimensions", dimensions)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.dimensions, _TOKEN)

    def embed(self, texts: Sequence[str]) -> Embeddings:
        from sklearn.feature_extraction.text import HashingVectorizer

        if len(texts) == 0:
            return np.zeros((0, self.dimensions), np.float32)
        counts = HashingVectorizer(
            n_features=self.dimensions,
            token_pattern=_TOKEN,
            ngram_range=(1, 2),
            norm=None,
            dtype=np.float32,
        ).transform(encodable_texts(texts))
        # Without damping, articles and commas would outweigh every other word.
        counts.data = np.sign(counts.data) * np.log1p(np.abs(counts.data))
        return unit_rows(counts.toarray())


def unit_rows(vectors: NDArray[np.floating]) -> Embeddings:
    """Scale each row to unit length. Rows of zeros stay zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), dtype=np.float32)


def encodable(text: str) -> str:
    """Replace the lone surrogates that a truncated response can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def encodable_texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("One string would be embedded letter by letter. Put it in a list.")
    return [encodable(text) for text in texts]


# A vector for each of very many items, kept small and worked on a chunk at a time.

T = TypeVar("T")
Array = NDArray[Any]


class Rows:
    """The vectors of `things`, embedded in chunks of `chunk`.

    A chunk that is mostly zeros, as hashed n-grams are, is stored sparse.

    Attributes
    ----------
    sample
        The positions of a fixed random sample of one chunk's size, to fit summaries to.
    """

    def __init__(
        self, things: Sequence[T], embed: Callable[[Sequence[T]], Embeddings], chunk: int
    ) -> None:
        self._length, self._chunk = len(things), chunk
        self._parts: list[Embeddings | sparse.csr_array] = []
        for start in range(0, len(things), chunk):
            part = embed(things[start : start + chunk])
            self._width = part.shape[1]
            packs = len(things) > chunk and np.count_nonzero(part) < part.size / 4
            self._parts.append(sparse.csr_array(part) if packs else part)
        chosen = np.random.default_rng(0).permutation(len(things))[:chunk]
        self.sample: Indices = np.sort(chosen)

    @classmethod
    def of(cls, vectors: Embeddings, chunk: int | None = None) -> "Rows":
        def embed(positions: Sequence[Any]) -> Embeddings:
            return vectors[positions]

        positions: Sequence[Any] = range(len(vectors))
        return cls(positions, embed, chunk or len(vectors))

    def __len__(self) -> int:
        return self._length

    def take(self, positions: Indices | Sequence[int]) -> Embeddings:
        part, row = np.divmod(np.asarray(positions, dtype=np.intp), self._chunk)
        taken = np.empty((len(row), self._width), np.float32)
        for at in np.unique(part):
            taken[part == at] = _dense(self._parts[at][row[part == at]])
        return taken

    def mapped(self, function: Callable[[Embeddings], Array]) -> Array:
        """Apply a function of rows to all of them."""
        return np.concatenate([function(_dense(part)) for part in self._parts])

    def __matmul__(self, other: Array) -> Array:
        return np.concatenate([part @ other for part in self._parts])


def _dense(part: Embeddings | sparse.csr_array) -> Embeddings:
    return part if isinstance(part, np.ndarray) else np.asarray(part.toarray())
