"""How text becomes vectors, for a verb's ``embedder`` option.

Embeddings guide the draws where the history lacks the items, find the topics of ``discover``, and
read the responses in ``predict``.

``hashed``, or `Hashed`
    The default. It sees wording and style, and needs nothing.
``onnx:NAME``, or `Onnx`
    A sentence model on your CPU. It sees meaning, and is far slower. ``onnx`` alone is
    ``Xenova/all-MiniLM-L6-v2``.
``openai:NAME``, or `stopwise.embeddings.Endpoint`
    Any OpenAI-compatible ``/embeddings`` route.
``vectors:PATH``, or `Vectors`
    Your own vector for each item, as for images.

For another, subclass `Embedder`.

**The cache.** Models and endpoints keep their vectors in ``$STOPWISE_CACHE``, or else in the
folder ``stopwise`` of the user's cache, such as ``~/.cache``. Each embedder has one SQLite file in
``embeddings-v1``, which several processes may use at once. It holds digests of the texts, never the
texts. Each batch is stored as it arrives, so an interrupted job pays for it once.

An ONNX model is known by the contents of its files, and an endpoint by its address and the model's
name. If you serve other weights under the same name, delete the cache. Nothing is ever evicted, and
deleting the folder is always safe. A cache that cannot be used gives a warning, and the work goes
on without it.
"""

from stopwise.data.embedder import Embedder, Hashed
from stopwise.embeddings.endpoint import Endpoint
from stopwise.embeddings.onnx import Onnx
from stopwise.embeddings.spec import load_embedder
from stopwise.embeddings.vectors import Vectors

__all__ = ["Embedder", "Endpoint", "Hashed", "Onnx", "Vectors", "load_embedder"]
