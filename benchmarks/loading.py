"""How long `read_results` takes on simulated long tables, beside Polars alone.

python benchmarks/loading.py
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import in_fresh_process, peak_megabytes, print_table

from stopwise import read_results

ITEMS = 20_000
WARM_UP_ROWS = 100
ENGINE = {".parquet": pl.read_parquet, ".csv": pl.read_csv}


def write_tables(rows, folder):
    index = pl.int_range(rows)
    table = pl.select(
        model=pl.format("organisation/model-{}", index // ITEMS),
        task=pl.format("task-{}", index % ITEMS // 1000),
        item=pl.format("question-{}", index % ITEMS),
        score=pl.Series(np.random.default_rng(0).integers(0, 5, rows) / 4),
    )
    table.write_parquet(folder / f"{rows}.parquet")
    table.write_csv(folder / f"{rows}.csv")


def measure(reader, path):
    """Time one load in this process. A second would reuse memory, which favours small files."""
    read = read_results if reader == "stopwise" else ENGINE[path.suffix]
    read(path.with_stem(str(WARM_UP_ROWS)))
    start = time.process_time()
    read(path)
    return time.process_time() - start, peak_megabytes()


def medians(reader, path, repeats):
    runs = [in_fresh_process(__file__, "--measure", reader, path) for _ in range(repeats)]
    return np.median(runs, axis=0).tolist()


def compare(sizes, repeats, folder):
    for rows in (WARM_UP_ROWS, *sizes):
        in_fresh_process(__file__, "--write", rows, folder)
    for ending in ENGINE:
        smallest = None
        for rows in sizes:
            path = folder / f"{rows}{ending}"
            ours, our_memory = medians("stopwise", path, repeats)
            engine, engine_memory = medians("polars", path, repeats)
            smallest = smallest or ours
            memory = f"{our_memory:.0f} / {engine_memory:.0f}"
            yield ending, f"{rows:,}", ours, engine, ours / engine, ours / smallest, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        print(json.dumps(write_tables(int(given.write[0]), Path(given.write[1]))))
    elif given.measure:
        print(json.dumps(measure(given.measure[0], Path(given.measure[1]))))
    else:
        columns = ["File", "Rows", "CPU s", "Polars alone", "× Polars", "× smallest"]
        with tempfile.TemporaryDirectory() as folder:
            table = list(compare(given.rows, given.repeats, Path(folder)))
        print_table([*columns, "Peak MB, ours / Polars"], table)


if __name__ == "__main__":
    main()
