"""Guided against unguided writing, with simulated models served over HTTP on this machine."""

import argparse
import sys
from pathlib import Path

from common import print_table

import stopwise as sw
from stopwise.scorers import Endpoint, Graded, number

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.server import FakeServer
from support.writing import WEAKNESSES, Cast, truth, word_problems


def run(weakness, method, seed, budget):
    with FakeServer(Cast(weakness, seed).serve) as server:
        target, writer, solver = (
            Endpoint(name, base_url=server.url) for name in ("target", "writer", "solver")
        )
        return sw.generate(
            Graded(target, number),
            word_problems(),
            writer=writer,
            solver=solver,
            grader=number,
            method=method,
            budget=budget,
            lag=4,
            concurrency=1,
            rng=seed,
        )


def row(results):
    questions = [q for result in results for q in result.questions if q.answer]
    wrong = [q for q in questions if q.answer != str(truth(q.text))]
    totals = [sum(getattr(r, name) for r in results) for name in ("written", "rejected", "scored")]
    failures = sum(len(result.failures) for result in results)
    return [
        *(total / len(results) for total in (*totals, failures)),
        f"{failures / totals[-1]:.1%}",
        f"{sum(q.status in ('failure', 'pass') for q in wrong)} of {len(wrong)}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--budget", type=int, default=400)
    args = parser.parse_args()
    print_table(
        ["Weakness", "Method", "Written", "Rejected", "Scored", "Failures", "Rate", "Wrong, kept"],
        [
            [kind, method, *row([run(word, method, s, args.budget) for s in range(args.runs)])]
            for kind, word in WEAKNESSES.items()
            for method in ("default", "unguided")
        ],
    )
