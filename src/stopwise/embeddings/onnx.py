"""A sentence model run on this machine through ONNX Runtime."""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from stopwise.data.embedder import Embeddings
from stopwise.data.errors import InputError, check_choice, check_count, needs_extra
from stopwise.data.fingerprint import fingerprint
from stopwise.embeddings.cache import CachedEmbedder
from stopwise.formats.retries import downloaded

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_FILES = ("tokenizer.json",)


class Onnx(CachedEmbedder):
    """A sentence model in ONNX form. It needs the ``onnx`` extra.

    Parameters
    ----------
    model
        A local folder, or a repository on the Hugging Face Hub, that holds ``tokenizer.json``
        and ``model.onnx`` or ``onnx/model.onnx``. A repository is downloaded once.
    max_tokens
        Longer texts are cut to this length.
    pooling
        How token vectors become one: their ``"mean"``, or the first (``"cls"``). The model's card
        says which.
    cache
        Whether vectors are kept on disk.
    """

    _batch_size = 16

    def __init__(
        self,
        model: str | os.PathLike[str] = "Xenova/all-MiniLM-L6-v2",
        *,
        max_tokens: int = 256,
        pooling: str = "mean",
        cache: bool = True,
    ) -> None:
        super().__init__(cache=cache)
        check_choice("pooling", pooling, ("mean", "cls"))
        self.name = f"onnx:{model}"
        self._max_tokens = check_count("max_tokens", max_tokens, least=4)
        self._pooling = pooling
        self._model_file = _locate(os.fspath(model), _MODEL_FILES)
        self._tokenizer_file = _locate(os.fspath(model), _TOKENIZER_FILES)

    @cached_property
    def fingerprint(self) -> str:
        files = map(_file_digest, (self._model_file, self._tokenizer_file))
        return fingerprint("onnx", *files, self._max_tokens, self._pooling)

    def _compute(self, texts: Sequence[str]) -> Embeddings:
        encoded = [self._tokenizer.encode(text).ids for text in texts]
        ids = np.zeros((len(texts), max(1, *map(len, encoded))), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(encoded):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        session = self._session
        try:
            inputs = {wanted.name: offered[wanted.name] for wanted in session.get_inputs()}
            states = session.run(None, inputs)[0]
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                f"{self._model_file}: the model cannot embed text ({error}). Give a sentence "
                "model that takes input_ids and attention_mask, or lower max_tokens."
            ) from error
        if states.ndim == 3:
            # Rows are scaled to unit length afterwards, so the sum serves as the mean.
            pooled = np.einsum("btd,bt->bd", states, mask)
            states = states[:, 0] if self._pooling == "cls" else pooled
        return np.asarray(states, np.float32)

    @cached_property
    def _session(self) -> Any:
        with needs_extra("onnx"):
            import onnxruntime

        try:
            return onnxruntime.InferenceSession(
                str(self._model_file), providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise InputError(
                f"{self._model_file}: this is not a usable ONNX model ({error}). Fetch it again."
            ) from error

    @cached_property
    def _tokenizer(self) -> Any:
        with needs_extra("onnx"):
            from tokenizers import Tokenizer

        # The file's own settings are replaced: their form is the same in every version of
        # tokenizers, and the methods that change them are not.
        cut = {"max_length": self._max_tokens, "stride": 0, "strategy": "LongestFirst"}
        try:
            settings = json.loads(self._tokenizer_file.read_bytes())
            settings |= {"padding": None, "truncation": cut | {"direction": "Right"}}
            tokenizer = Tokenizer.from_str(json.dumps(settings))
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:
            raise InputError(
                f"{self._tokenizer_file}: this is not a usable tokenizer ({error}). Fetch it again."
            ) from error


def _locate(model: str, names: Sequence[str]) -> Path:
    folder = Path(model).expanduser()
    if folder.exists() or model.startswith((".", "~")) or folder.is_absolute():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise InputError(f"{folder}: there is no {' or '.join(names)}. Give the model's folder.")
    with needs_extra("onnx"):
        from huggingface_hub import hf_hub_download

    failures = []
    for name in names:
        try:
            return Path(downloaded(partial(hf_hub_download, model, name), "The Hugging Face Hub"))
        except Exception as error:  # The hub's errors change base with its HTTP library.
            failures.append(error)
    raise InputError(
        f"onnx:{model}: cannot fetch {names[0]} from the Hugging Face Hub "
        f"({str(failures[0]).splitlines()[0]}). Check the name, or give a local folder."
    ) from failures[0]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
