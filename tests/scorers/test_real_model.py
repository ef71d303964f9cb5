"""Opt-in: a small instruction-tuned model that you serve on 127.0.0.1. See CONTRIBUTING.md."""

import json
import os
import random
from pathlib import Path

import pytest

BASE_URL = os.environ.get("STOPWISE_TEST_BASE_URL")
MODEL = os.environ.get("STOPWISE_TEST_MODEL", "smol")


@pytest.mark.skipif(BASE_URL is None, reason="STOPWISE_TEST_BASE_URL names no served model")
def test_a_real_model_does_worse_on_the_harder_prompt(cli, capsys):
    dice = random.Random(0)
    with Path("sums.jsonl").open("w") as file:
        for n in range(200):
            # Both sums have the same answer: 2 + 5 against 412 - 405, say.
            total, small = dice.randint(4, 9), dice.randint(1, 3)
            large = dice.randint(111, 888)
            easy, hard = f"{small} + {total - small}", f"{large + total} - {large}"
            print(json.dumps({"id": n, "easy": easy, "hard": hard, "answer": total}), file=file)

    ran = cli(
        *("compare", "sums.jsonl", "--base-url", BASE_URL, "--grader", "number", "--seed", 0),
        *("--model", f"openai:{MODEL} --prompt 'What is {{hard}}?' --name hard"),
        *("--against", f"openai:{MODEL} --prompt 'What is {{easy}}?' --name easy"),
        *("--temperature", 0, "--reply-tokens", 24, "--on-reply", "truncated=grade"),
        *("--price", 0.1, 0.4, "--concurrency", 4, "--run", "run"),
    )
    with capsys.disabled():
        print(f"\n{ran.out}")
    result = json.loads(cli("resume", "run", "--json").out)
    assert (ran.status, result["verdict"], result["failed"]) == (1, "worse", 0)
    assert result["calls"] < 200
    assert result["tokens"] > 10 * result["calls"]
    assert result["cost"] > 0
