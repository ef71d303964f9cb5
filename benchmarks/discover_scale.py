"""CPU time and peak memory of `discover` for 100 calls, on simulated one-line questions."""

import argparse
import json
import time

from common import in_fresh_process, peak_megabytes, print_table

import stopwise as sw


def measure(size):
    discover = sw.discover
    import sklearn.cluster  # noqa: F401  Imports would flatter the ratio of times.

    items = [
        sw.Item(str(at), text=f"Shop {at} sells {at % 997} boxes of product{at % 89}. How many?")
        for at in range(size)
    ]
    start = time.process_time()
    discover(lambda item: int(item.id) % 89 > 9, items, budget=100, rng=0)
    print(json.dumps([time.process_time() - start, peak_megabytes()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure)
    rows = []
    for size in arguments.sizes:
        seconds, peak = in_fresh_process(__file__, "--measure", size)
        rows.append([f"{size:,}", seconds, round(peak)])
    return print_table(["Items", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
