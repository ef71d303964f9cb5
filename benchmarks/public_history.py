"""What the named benchmarks' public history is worth, from an empty cache.

MIRROR holds the public repositories as OWNER/NAME/COMMIT/PATH, and is served on 127.0.0.1. Every
model in it is a target, also those that stopwise does not download, and its family is left out of
the history. A random sample's error is its normal approximation, and ± is a standard error. First,
a newcomer's command runs against an endpoint that replays real models' GSM8K replies.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import warnings
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table

import stopwise as sw
from stopwise.data.families import guess_family
from stopwise.formats.public.catalogue import BENCHMARKS
from stopwise.formats.public.layouts import gsm8k_scores
from stopwise.formats.public.sources import FilePerModel

CALLS = 50
REPLAYED = ("claude-3-sonnet-20240229", "command-r-plus", "Mistral-Nemo-Instruct-2407")


def serve(mirror, downloads, replies):
    """Serve the mirror's files, and answer chat requests from `replies`."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=mirror)

        def do_GET(self):
            downloads.append(self.path)
            super().do_GET()

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            question = request["messages"][-1]["content"].rpartition("\n\n")[0]
            message = {"role": "assistant", "content": replies[request["model"]][question]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            body = {"choices": [{"finish_reason": "stop", "message": message}]}
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # The default of 5 drops some of a run's concurrent calls.

    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def recorded(source, mirror, items):
    """Yield the name and scores of each model that the mirror has in the source's layout."""
    if not isinstance(source, FilePerModel):
        yield from source.scores({path: mirror / path for path in source.files}, items)
        return
    model, path = next(iter(source.models.items()))
    for file in sorted(mirror.glob(path.replace(model, "*"))):
        yield re.search(source.model_pattern, file.as_posix())[1], dict(source.read(file, items))


def targets(entry, mirror, items):
    """Yield the name and scores of each model that answered nearly every item."""
    by_id = {item.id: item for item in items}
    for source in entry.sources:
        for model, scores in recorded(source, mirror, by_id):
            scores = {item: float(scores[item]) for item in by_id if scores.get(item) is not None}
            if len(scores) > 0.95 * len(items):
                yield model, scores


def savings(entry, mirror, seeds, *, one_trial):
    items, history = sw.read_items(entry.name), sw.read_results(f"public:{entry.name}")
    runs, rng = [], np.random.default_rng(0)
    for model, means in targets(entry, mirror, items):
        others = [name for name in history.models if guess_family(name) != guess_family(model)]
        past = sw.Results(history.table.filter(pl.col("model").is_in(others)))
        answered = sw.read_items([item for item in items if item.id in means])
        for _ in range(seeds):
            scores = np.array([means[item.id] for item in answered])
            if one_trial:
                scores = rng.binomial(1, scores).astype(float)
            truth = {item.id: score for item, score in zip(answered, scores, strict=True)}
            random = scores.std(ddof=1) * np.sqrt(2 / np.pi * (1 / CALLS - 1 / len(scores)))
            result = sw.estimate(
                lambda item, truth=truth: truth[item.id],
                answered, history=past, budget=CALLS, rng=len(runs),
            )  # fmt: skip
            covers = result.low <= scores.mean() <= result.high
            runs.append((abs(result.estimate - scores.mean()), random, covers))
    errors, random, covers = np.array(runs).T
    shares = (f"{share.mean():.0%}" for share in (errors <= 0.05, covers))
    ratio = errors.mean() / random.mean()
    standard_error = (errors - ratio * random).std(ddof=1) / np.sqrt(len(runs)) / random.mean()
    said = f"{ratio:.2f} ± {standard_error:.2f}"
    return entry.name, len(runs) // seeds, f"{100 * errors.mean():.1f}", said, *shares


def newcomer(model, file, url, downloads, folder):
    before = len(downloads)
    command = ["estimate", "gsm8k", "--model", f"openai:{model}", "--base-url", url]
    done = subprocess.run(
        [sys.executable, "-m", "stopwise", *command, "--seed", "0", "--json"],
        cwd=folder, stdout=subprocess.PIPE, check=True,
    )  # fmt: skip
    result, fetched = json.loads(done.stdout), len(downloads) - before
    scores = gsm8k_scores(file, {item.id: item for item in sw.read_items("gsm8k")})
    truth = np.mean([score for _, score in scores])
    return model, fetched, result["calls"], 100 * result["estimate"], 100 * float(truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mirror", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--names", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument(
        "--one-trial",
        action="store_true",
        help="where scores are means of several trials, simulate one trial of each item",
    )
    options, downloads = parser.parse_args(), []
    warnings.simplefilter("ignore", sw.StopwiseWarning)
    replayed = REPLAYED if "gsm8k" in options.names else ()
    files = {m: next(options.mirror.glob(f"*/ZeroEval/*/*/gsm/{m}.json")) for m in replayed}
    replies = {
        model: {row["question"]: row["output"][0] for row in json.loads(file.read_bytes())}
        for model, file in files.items()
    }
    url = serve(options.mirror, downloads, replies)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(STOPWISE_MIRROR=url, STOPWISE_CACHE=folder)
        runs = [newcomer(model, file, url, downloads, folder) for model, file in files.items()]
        if runs:
            print_table(
                ["Replayed model", "Files downloaded", "Calls", "Estimate", "Full run"], runs
            )
        rows = [
            savings(BENCHMARKS[name], options.mirror, options.seeds, one_trial=options.one_trial)
            for name in options.names
        ]
    columns = ["Benchmark", "Models", "Error", "÷ random", "Within 5 points", "Covers"]
    print_table(columns, rows)


if __name__ == "__main__":
    main()
