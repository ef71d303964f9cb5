"""A stand-in for an agent harness: ``harness.py IDS OUT``, steered by ``plan.json`` beside it.

The plan lists what goes wrong in each launch in turn. ``launches.jsonl`` gets each launch's ids,
and ``paid.jsonl`` each trial that was finished.
"""

import json
import os
import signal
import sys
import time
import zlib
from pathlib import Path

COST = 0.5


def score(name, model="new"):
    return int(zlib.crc32(f"{model} {name}".encode()) % 10 < (8 if model == "new" else 3))


def append(path, value):
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(value) + "\n")


def main(ids_file, out, model="new"):
    ids = Path(ids_file).read_text(encoding="utf-8").splitlines()
    launches, results = Path("launches.jsonl"), Path(out, "results.jsonl")
    append(launches, ids)
    plan = json.loads(Path("plan.json").read_text()) if Path("plan.json").exists() else []
    number = len(launches.read_text().splitlines()) - 1
    trouble = plan[number] if number < len(plan) else {}
    Path(out, "workspace").mkdir()
    for stray in ("trajectory.json", "workspace/data.json"):
        Path(out, stray).write_text(json.dumps([{"id": 1, "score": 0.5}]))
    Path(out, "agent.log").write_text("thinking")
    for at, name in enumerate([*ids, *trouble.get("extra", ())]):
        if at == trouble.get("after"):
            interrupt(trouble, results, {"model": model, "item": name, "score": None})
        if name in trouble.get("skip", ()):
            continue
        errs = trouble.get("errors") == "all" or name in trouble.get("errors", ())
        row = {"model": trouble.get("model", model), "item": name}
        row |= trouble.get("usage", {"cost": COST, "tokens": 10})
        append(results, row | {"score": None if errs else score(name, model)})
        append(Path("paid.jsonl"), name)
    sys.exit(trouble.get("status", 0))


def interrupt(trouble, results, cancelled):
    if "signal" not in trouble:
        if trouble.get("torn"):
            with results.open("a") as file:
                file.write(json.dumps(cancelled)[:20])
        sys.exit("the sandbox is gone")
    Path("pid").write_text(str(os.getpid()))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        os.kill(os.getppid(), trouble["signal"])
        while not Path("go on").exists():
            time.sleep(0.01)
    except KeyboardInterrupt:
        append(results, cancelled)
        os._exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])
