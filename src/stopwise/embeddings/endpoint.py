"""An OpenAI-compatible embeddings endpoint."""

import os
from collections.abc import Sequence

import numpy as np

from stopwise.data.checks import check_count
from stopwise.data.embedder import Embeddings
from stopwise.data.errors import InputError, StopwiseError
from stopwise.data.fingerprint import fingerprint
from stopwise.embeddings.cache import CachedEmbedder


class Endpoint(CachedEmbedder):
    """A model behind an OpenAI-compatible ``/embeddings`` route.

    Parameters
    ----------
    model
        The model's name at the endpoint.
    base_url
        By default ``$OPENAI_BASE_URL``, or else OpenAI.
    api_key
        By default ``$OPENAI_API_KEY``. A server of your own may need none.
    max_characters
        Longer texts are cut to this length, as endpoints refuse what exceeds their context.
    batch_size
        Texts in one request.
    retries
        Further tries after a transport fault or a rate limit.
    cache
        Whether vectors are kept on disk.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_characters: int = 8000,
        batch_size: int = 32,
        retries: int = 5,
        cache: bool = True,
    ) -> None:
        import openai

        super().__init__(cache=cache)
        self.name = f"openai:{model}"
        self._model = model
        self._max_characters = check_count("max_characters", max_characters)
        self._batch_size = check_count("batch_size", batch_size)
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._key = api_key or os.environ.get("OPENAI_API_KEY")
        if base_url is None and not self._key:
            raise InputError(
                f"{self.name}: set OPENAI_API_KEY, or give the address of your own endpoint."
            )
        if base_url is not None and not base_url.startswith(("http://", "https://")):
            raise InputError(f"{self.name}: the address must start with http:// or https://.")
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            max_retries=check_count("retries", retries, least=0),
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, str(self._client.base_url), self._max_characters)

    def _compute(self, texts: Sequence[str]) -> Embeddings:
        import openai

        try:
            reply = self._client.embeddings.create(
                model=self._model,
                input=[text[: self._max_characters] for text in texts],
                encoding_format="float",
            )
            rows = sorted(reply.data, key=lambda row: row.index or 0)
            vectors = np.array([row.embedding for row in rows], np.float32)
        except openai.OpenAIError as error:
            reason = str(error).replace(self._key, "[key]") if self._key else str(error)
            raise StopwiseError(
                f"{self.name}: the embeddings request failed ({reason}). "
                "Check the model's name, the address and the key."
            ) from None
        except (AttributeError, TypeError, ValueError):
            vectors = np.zeros(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise StopwiseError(
                f"{self.name}: the reply does not hold one vector for each text. "
                "Check that the address is that of an OpenAI-compatible API."
            )
        return vectors
