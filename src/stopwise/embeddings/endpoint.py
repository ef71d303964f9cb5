"""An OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stopwise.data.embedder import Embeddings
from stopwise.data.errors import InputError, StopwiseError, check_count
from stopwise.data.fingerprint import fingerprint
from stopwise.embeddings.cache import CachedEmbedder
from stopwise.formats.retries import DEFAULT_ATTEMPTS
from stopwise.scorers.connection import DEFAULT_TIMEOUT, Connection
from stopwise.scorers.faults import CallError
from stopwise.scorers.providers import provider_named


class Endpoint(CachedEmbedder):
    """A model behind an OpenAI-compatible ``/embeddings`` route.

    It is sent the questions, and in ``predict`` the responses too. These requests do not count
    toward a run's budget or its caps on tokens and cost.

    Parameters
    ----------
    model
        The model's name at the endpoint.
    provider, base_url, api_key_env, timeout, attempts, rate_limit
        As for `stopwise.scorers.Endpoint`, and independent of the model's. Anthropic serves no
        embeddings.
    max_characters
        Longer texts are cut to this length, as endpoints refuse what exceeds their context.
    batch_size
        Texts in one request.
    cache
        Whether vectors are kept on disk.
    """

    def __init__(
        self,
        model: str,
        *,
        provider: str = "openai",
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        attempts: int = DEFAULT_ATTEMPTS,
        rate_limit: float | None = None,
        max_characters: int = 8000,
        batch_size: int = 32,
        cache: bool = True,
    ) -> None:
        super().__init__(cache=cache)
        service = provider_named(provider)
        if not service.has_embeddings:
            raise InputError(f"{provider}: serves no embeddings. Choose another, or onnx:NAME.")
        self.name = f"{provider}:{model}"
        self._model = model
        self._max_characters = check_count("max_characters", max_characters)
        self._batch_size = check_count("batch_size", batch_size)
        try:
            self._connection = Connection(
                provider=service,
                base_url=base_url,
                api_key_env=api_key_env,
                timeout=timeout,
                attempts=attempts,
                rate_limit=rate_limit,
            )
        except StopwiseError as error:
            raise self._reworded(error) from None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self._connection.base_url, self._max_characters)

    def _compute(self, texts: Sequence[str]) -> Embeddings:
        body = {"model": self._model, "input": [text[: self._max_characters] for text in texts]}
        read = partial(_read, count=len(texts))
        try:
            return self._connection.post("/embeddings", body, read, is_sampled=False)
        except CallError as error:
            raise StopwiseError(
                f"{self.name}: an embeddings request failed ({error}). Check the endpoint, or "
                "lower max_characters if texts are too long. Cached vectors are not asked again."
            ) from None
        except StopwiseError as error:
            raise self._reworded(error) from None

    def _reworded(self, error: StopwiseError) -> StopwiseError:
        """Name the embedder's own flags, where the connection names those of the model."""
        message = str(error).replace("--base-url", "--embedder-url")
        # A second mention is the flag of `stopwise resume`, which serves every endpoint.
        message = message.replace("--api-key-env", "--embedder-key-env", 1)
        return type(error)(f"{self.name}: {message}")


def _read(reply: Any, count: int) -> Embeddings:
    rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
    vectors = np.array([row["embedding"] for row in rows], np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise ValueError("not one vector for each text")
    if not np.isfinite(vectors).all():
        raise ValueError("not finite")
    return vectors
