"""Flags that say how text becomes vectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from stopwise.data.embedder import Embedder

EMBEDDINGS = Group("Embeddings", sort_key=7)


@Parameter(name="*", group=EMBEDDINGS)
@dataclass(frozen=True, kw_only=True)
class EmbedderFlags:
    embedder: Annotated[str, Parameter(metavar="SPEC")] = "hashed"
    """hashed, onnx:NAME, openai:NAME or vectors:PATH."""
    embedder_url: Annotated[str | None, Parameter(metavar="URL")] = None
    """The address of an OpenAI-compatible embeddings endpoint."""

    def load(self) -> "Embedder":
        """Return the `embedder` option of the Python verb."""
        from stopwise.embeddings import load_embedder

        return load_embedder(self.embedder, base_url=self.embedder_url)
