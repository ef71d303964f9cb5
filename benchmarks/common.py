"""What the benchmark scripts share."""

import argparse
import csv
import json
import resource
import subprocess
import sys
from pathlib import Path


def data_parser(description, sets):
    """Start a parser that takes the folder of recorded results and, optionally, which sets."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds SET/scores.parquet and SET/items.parquet")
    parser.add_argument("--sets", nargs="+", default=list(sets))
    return parser


def families(folder):
    """Read each model's family from a set's models.csv."""
    with (folder / "models.csv").open(encoding="utf-8") as file:
        return {row["model"]: row["family"] for row in csv.DictReader(file)}


def peak_megabytes():
    """Return this process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(script, *arguments, python=sys.executable):
    """Run a script alone, so that its peak memory is its own, and read its last line as JSON."""
    command = [python, str(script), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def print_table(columns, rows):
    """Print a Markdown table, with numbers to three significant digits."""
    cells = [[f"{v:.3g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    for row in (columns, ["---"] * len(columns), *cells):
        print("| " + " | ".join(row) + " |")
    print()
