import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from support.server import FakeServer, error

import stopwise as sw
from stopwise.embeddings import Endpoint, Hashed, Onnx, Vectors, load_embedder
from stopwise.embeddings.cache import VectorStore


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STOPWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return tmp_path / "cache"


def by_length(request):
    """Embed a text as (its length, 4), and list the rows backwards."""
    rows = [{"index": at, "embedding": [len(t), 4]} for at, t in enumerate(request.body["input"])]
    return {"data": rows[::-1]}


def test_a_hashed_vector_depends_on_its_own_text_alone():
    together = Hashed().embed(["Two plus two?", "", "猫はどこですか", "broken \ud83d"])
    np.testing.assert_array_equal(together[:1], Hashed().embed(["two  plus two ?"]))
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), [1, 0, 1, 1], atol=1e-6)
    assert together[2] @ Hashed().embed(["犬はどこですか"])[0] > 0.7
    assert Hashed().fingerprint != Hashed(dimensions=64).fingerprint


def test_an_item_without_text_is_named():
    with pytest.raises(sw.InputError, match="'cats/1' has no text"):
        Hashed().embed_items([sw.Item("1", task="cats")])


@pytest.mark.parametrize("spec", ["", "openai", "vectors:", "hashed:9", "word2vec"])
def test_an_unknown_spec_lists_the_kinds(spec):
    with pytest.raises(sw.InputError, match="choose hashed"):
        load_embedder(spec)


def test_an_endpoint_is_asked_for_each_text_once_and_only_digests_are_kept(cache):
    with FakeServer(by_length) as server:
        first = load_embedder("openai:small", base_url=server.url).embed(
            ["abc", " ", "zebra", "abc"]
        )
        again = Endpoint("small", base_url=server.url).embed(["zebra", "abc", "new"])
        Endpoint("large", base_url=server.url).embed(["abc"])
    np.testing.assert_allclose(first[[0, 1, 3]], [[0.6, 0.8], [0, 0], [0.6, 0.8]])
    np.testing.assert_array_equal(again[:2], first[[2, 0]])
    assert [r.body["input"] for r in server.requests] == [["abc", "zebra"], ["new"], ["abc"]]
    assert not any(b"zebra" in file.read_bytes() for file in cache.rglob("*.sqlite"))


def test_batches_before_a_failure_are_kept():
    def second_fails(request):
        return error(500) if len(server.requests) == 2 else by_length(request)

    with FakeServer(second_fails) as server:
        embedder = Endpoint("small", base_url=server.url, batch_size=1, attempts=1)
        with pytest.raises(sw.StopwiseError, match="request failed"):
            embedder.embed(["a", "bb"])
        embedder.embed(["a", "bb"])
    assert [r.body["input"] for r in server.requests] == [["a"], ["bb"], ["bb"]]


@pytest.mark.parametrize("reply", [{"data": []}, {"data": [{"embedding": [None]}]}, {"x": 1}])
def test_a_malformed_reply_is_refused(reply):
    with FakeServer(lambda _: reply) as server, pytest.raises(sw.StopwiseError, match="malformed"):
        Endpoint("small", base_url=server.url, attempts=1).embed(["a"])


def test_a_refused_key_names_the_embedders_flag_and_not_the_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-this-test")
    with FakeServer(by_length, key="other") as server, pytest.raises(sw.StopwiseError) as raised:
        Endpoint("small", base_url=server.url).embed(["a"])
    assert "--embedder-key-env" in str(raised.value)
    assert "made-up" not in str(raised.value)


def test_a_damaged_cache_warns_and_does_not_stop_the_run(cache):
    with FakeServer(by_length) as server:
        embedder = Endpoint("small", base_url=server.url)
        expected = embedder.embed(["abc"])
        next(cache.rglob("*.sqlite")).write_bytes(b"not a database" * 100)
        with pytest.warns(sw.StopwiseWarning, match="cache cannot be used"):
            np.testing.assert_array_equal(embedder.embed(["abc"]), expected)


def test_two_processes_share_the_cache():
    script = (
        "import sys, numpy\nfrom stopwise.embeddings.cache import VectorStore\n"
        "for at in range(30): VectorStore('x').write({f'{sys.argv[1]}{at}': numpy.ones(3) * at})"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    stored = VectorStore("x").read([f"{name}{at}" for name in "ab" for at in range(30)])
    assert [vector[0] for vector in stored.values()] == [*range(30)] * 2


@pytest.mark.parametrize("suffix", ["npz", "parquet", "jsonl", "csv"])
def test_vectors_are_read_from_files_by_task_and_id(tmp_path, suffix):
    columns = {"task": ["a", "b", "b"], "id": ["1", "1", "2"], "vector": [[2, 0], [0, 3], [3, 4]]}
    path, table = tmp_path / f"v.{suffix}", pl.DataFrame(columns)
    as_text = table.with_columns(vector=pl.Series(map(json.dumps, columns["vector"])))
    writers = {
        "parquet": table.write_parquet,
        "jsonl": table.write_ndjson,
        "csv": as_text.write_csv,
    }
    writers.get(suffix, lambda path: np.savez(path, **columns))(path)
    vectors = load_embedder(f"vectors:{path}")
    found = vectors.embed_items([sw.Item("1", task="b"), sw.Item("2")])
    np.testing.assert_allclose(found, [[0, 1], [0.6, 0.8]])
    assert not vectors.covers(sw.Item("1"))
    with pytest.raises(sw.InputError, match="no vector for 'a/2'"):
        vectors.embed_items([sw.Item("2", task="a")])


@pytest.mark.parametrize("second", [[1.0], [1, float("nan")], "text", None])
def test_an_unusable_vector_is_named(second):
    with pytest.raises(sw.InputError, match="the vector of 'b'"):
        Vectors({"a": [1, 2], "b": second})


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.savez(tmp_path / "v.npz", id=np.array(["a"], dtype=object), vector=[[1.0]])
    with pytest.raises(sw.InputError, match="cannot read vectors"):
        Vectors(tmp_path / "v.npz")


def test_a_folder_without_a_model_is_explained(tmp_path):
    with pytest.raises(sw.InputError, match=r"there is no onnx/model\.onnx"):
        Onnx(tmp_path)


def test_a_damaged_model_is_explained(tmp_path):
    pytest.importorskip("onnxruntime")
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(sw.InputError, match="not a usable"):
        Onnx(tmp_path).embed(["a"])


@pytest.mark.skipif("STOPWISE_TEST_ONNX" not in os.environ, reason="needs a sentence model")
def test_a_sentence_model_knows_paraphrases_whatever_shares_its_batch():
    embedder = Onnx(os.environ["STOPWISE_TEST_ONNX"], cache=False)
    texts = ["The cat sat down.", "A kitten was sitting.", "Solve for x. " * 500]
    cat, kitten, algebra = embedder.embed(texts)
    assert cat @ kitten > 0.5 > cat @ algebra
    np.testing.assert_allclose(embedder.embed(texts[:1])[0], cat, atol=1e-5)
