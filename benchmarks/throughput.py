"""Calls a second with 32 in flight, 200 ms each: a journaled run against a bare asyncio loop."""

import argparse
import asyncio
import json
import multiprocessing
import tempfile
import time

import numpy as np
from common import print_table
from openai import AsyncOpenAI

import stopwise as sw
from stopwise.scorers import Endpoint, Graded, number

IN_FLIGHT = 32
LATENCY = 0.2


def serve(ports):
    """Answer every chat request on 127.0.0.1 with "1", after the latency."""
    choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": "1"}}
    usage = {"prompt_tokens": 9, "completion_tokens": 1}
    body = json.dumps({"choices": [choice], "usage": usage}).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"

    async def answer(reader, writer):
        try:
            while True:
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
                await asyncio.sleep(LATENCY)
                writer.write(head.encode() + b"\r\n\r\n" + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def listen():
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(listen())


async def sleeping(item):
    await asyncio.sleep(LATENCY)
    return float(item.answer)


async def bare_loop(score, items):
    remaining = iter(items)

    async def work():
        for item in remaining:
            await score(item)

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


async def bare_client(url, items):
    async with AsyncOpenAI(base_url=url, api_key="unused") as client:

        async def score(item):
            messages = [{"role": "user", "content": item.text}]
            reply = await client.chat.completions.create(model="m", messages=messages)
            return reply.choices[0].message.content == item.answer

        await bare_loop(score, items)


def journaled(score, items, calls):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        result = sw.certify(score, items, budget=calls, concurrency=IN_FLIGHT, run=folder, rng=0)
    assert (result.calls, result.failed) == (calls, 0)


def rate(run, calls):
    """Return calls a second, and CPU milliseconds a call."""
    start, cpu = time.perf_counter(), time.process_time()
    run(calls)
    return calls / (time.perf_counter() - start), 1000 * (time.process_time() - cpu) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1600)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    items = sw.Items(
        sw.Item(str(n), text=f"Is {n} odd?", answer=str(n % 2)) for n in range(5 * options.calls)
    )
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}/v1"
    endpoint = Graded(Endpoint("m", base_url=url, api_key_env=""), number)
    cases = {
        "async function": (sleeping, lambda n: asyncio.run(bare_loop(sleeping, items[:n]))),
        "HTTP endpoint": (endpoint, lambda n: asyncio.run(bare_client(url, items[:n]))),
    }
    rows = []
    for name, (score, bare) in cases.items():
        runs = (bare, lambda n, score=score: journaled(score, items, n))
        for run in runs:  # Imports and first connections are not throughput.
            run(IN_FLIGHT)
        rates = [[rate(run, options.calls) for run in runs] for _ in range(options.repeats)]
        (theirs, their_cpu), (ours, our_cpu) = np.median(rates, axis=0)
        rows.append((name, theirs, ours, ours / theirs, their_cpu, our_cpu))
    speeds = ["Bare loop, calls/s", "stopwise, calls/s", "Ratio"]
    print_table(["Scorer", *speeds, "Bare loop, CPU ms/call", "stopwise, CPU ms/call"], rows)


if __name__ == "__main__":
    main()
