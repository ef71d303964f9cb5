"""Topics of a set of questions, and how varied a selection of them is."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stopwise.data.embedder import Embeddings, Rows, encodable
from stopwise.data.errors import InputError, check_count, listed
from stopwise.data.items import Item, Items
from stopwise.stats.beliefs.text import directions

_MOST_TOPICS = 30
_DIMENSIONS = 32
_KEYWORDS = 3
_WORD = r"\b[^\W\d_]{3,30}\b"
_MOST_IN_A_VOLUME = 100


@dataclass(frozen=True, eq=False)
class Topics:
    """A name for each topic, and each item's topic as an index into the names."""

    names: tuple[str, ...]
    labels: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.names)


def find_topics(items: Items, vectors: Rows | None, topics: int | str | None) -> Topics:
    """Group items into `topics` clusters of their vectors, or by the column that `topics` names.

    Without vectors, the tasks serve. No seed enters, so all runs on the same items agree.
    """
    if isinstance(topics, str):
        return _by_column(items, topics)
    if topics is not None:
        check_count("topics", topics)
    if vectors is None:
        if topics is not None:
            raise InputError(
                f"{items.source}: topics are found from text, which not every item has. "
                "Give topics a column's name, or bring vectors with the embedder vectors:PATH."
            )
        return _by_column(items, "task")
    count = topics or min(_MOST_TOPICS, math.ceil(math.sqrt(len(items)) / 2))
    labels = _clusters(vectors, count)
    texts = [items[at].text or "" for at in vectors.sample.tolist()]
    return Topics(_keyword_names(texts, labels[vectors.sample]), labels)


def topic_entropy(counts: Sequence[int]) -> float | None:
    """Return the entropy of `counts` as a share of its maximum, 1 when all topics have as many.

    Topics with a count of 0 take part, so an even split over two of many is not a full mark.

    Examples
    --------
    >>> topic_entropy([5, 5, 0, 0])
    0.5
    """
    if len(counts) < 2 or not (total := sum(counts)):
        return None
    entropy = sum(count / total * math.log(total / count) for count in counts if count)
    return min(1.0, entropy / math.log(len(counts)))


def embedding_diversity(vectors: Embeddings) -> float | None:
    """Return ``det(G) ** (1 / n)`` for the cosines G of at most 100 evenly spaced unit vectors.

    It is 1 when they are orthogonal and near 0 when they are all alike.
    """
    if len(vectors) < 2:
        return None
    # With more vectors than dimensions the determinant is 0, however varied they are.
    spaced = np.linspace(0, len(vectors) - 1, min(len(vectors), _MOST_IN_A_VOLUME))
    chosen = vectors[spaced.round().astype(int)].astype(np.float64)
    volumes = np.clip(np.linalg.eigvalsh(chosen @ chosen.T), 1e-6, None)
    return min(1.0, float(np.exp(np.log(volumes).mean())))


def _by_column(items: Items, column: str) -> Topics:
    def value(item: Item) -> object:
        return item.task if column == "task" else item.fields.get(column)

    columns = dict.fromkeys(("task", *(name for item in items for name in item.fields)))
    if column not in columns:
        raise InputError(
            f"{items.source}: there is no column {column!r}. Give topics a number or one of "
            f"{listed(columns, most=20)}."
        )
    values = ["" if value(item) is None else str(value(item)) for item in items]
    index = {name: at for at, name in enumerate(dict.fromkeys(values))}
    unnamed = "all items" if len(index) == 1 else f"no {column}"
    labels = np.array([index[name] for name in values], dtype=np.intp)
    return Topics(tuple(name or unnamed for name in index), labels)


def _clusters(rows: Rows, count: int) -> NDArray[np.intp]:
    """Label rows by k-means on their sample, the largest cluster first."""
    from sklearn.cluster import KMeans

    sample = rows.take(rows.sample)
    project = directions(sample, _DIMENSIONS)
    points = project(sample).round(4)
    count = min(count, len(np.unique(points, axis=0)))
    if count == 1:
        return np.zeros(len(rows), dtype=np.intp)
    means = KMeans(count, n_init=2, random_state=0).fit(points)
    found = rows.mapped(lambda vectors: means.predict(project(vectors).round(4)))
    found[rows.sample] = means.labels_
    rank = np.argsort(np.argsort(-np.bincount(found), kind="stable"))
    return np.asarray(rank[found], dtype=np.intp)


def _keyword_names(texts: Sequence[str], labels: NDArray[np.intp]) -> tuple[str, ...]:
    """Name each topic by the words that are common in it and rare outside it."""
    from sklearn.feature_extraction.text import CountVectorizer

    count = int(labels.max()) + 1
    reader = CountVectorizer(token_pattern=_WORD, stop_words="english", binary=True)
    try:
        uses = reader.fit_transform(map(encodable, texts))
    except ValueError:  # The texts hold no word, as with bare sums or images.
        return tuple(f"topic {topic + 1}" for topic in range(count))
    words = reader.get_feature_names_out()
    overall = np.asarray(uses.mean(axis=0)).ravel()
    names = []
    for topic in range(count):
        share = np.asarray(uses[labels == topic].mean(axis=0)).ravel()
        lift = share * np.log((share + 0.01) / (overall + 0.01)) if count > 1 else share
        best = [at for at in np.argsort(-lift, kind="stable")[:_KEYWORDS] if lift[at] > 1e-9]
        names.append(", ".join(words[best]) or f"topic {topic + 1}")
    uses_of = Counter(names)
    return tuple(n if uses_of[n] == 1 else f"{n} ({at})" for at, n in enumerate(names, 1))
