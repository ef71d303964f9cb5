"""Benchmarks that are known by name, with the public results of other models on them.

``stopwise benchmarks`` lists the names, with their sources and licences.

``gsm8k``, ``cruxeval``
    The test set, and the task of predicting outputs. The history is chat models of 2024, run by
    ZeroEval, whose replies are graded by stopwise's graders. All other scores are as published.
``mmlu-pro``
    The edition in its authors' result files of 2024, with subjects as tasks. Its past models were
    shown five examples.
``gaia``, ``swe-bench-verified``, ``swe-bench-multilingual``
    Task or instance ids. The history is agents of the OpenHands Index for the first two, and
    mini-swe-agent from SWE-bench's leaderboard for the last two.
``terminal-bench-2``
    Harbor's task names, and the leaderboard of Terminal-Bench 2.0, mostly with five trials.
``osworld-verified``
    Task UUIDs, with partial credit.
``toolathlon``
    Task names, with three trials.
``livecodebench``
    The ``question_id`` in release 6 of code generation, with up to ten samples.

Several trials are one row with their mean, and an item that a run lacks is unscored. Some runs add
up to another score than their leaderboard shows: some of OpenHands, two of Toolathlon (GPT-5 and
GPT-5.1) and one of Terminal-Bench (ForgeCode with Opus 4.6).

The leaderboards are read from copies that state no licence, so the terms of each leaderboard apply.

A release may add models to a name, and a stored run resumes with those that it began with. If the
added results cannot be downloaded, the earlier ones serve, with a warning. An interrupted download
keeps the files that arrived whole, and after the first use no network is needed.
"""
