"""What becomes of the ids for which a launch has left no result.

A harness may leave out the trials that crashed or ran long, and asking until they come would
flatter the model. So they are launched again only if something else explains the gap, or once in a
run as an accident. The list is in draw order, so a program that stopped early leaves out its end.
"""

import math
from collections.abc import Collection
from typing import Literal

from stopwise.data.outcome import Outcome
from stopwise.scorers.launch import Launch

Fate = Literal["again", "second try", "failed", "all failed", "in doubt"]

LEFT_OUT = Outcome(failure="missing", message="the program succeeded, but left this id out")
_TRY_AGAIN = 75
"""EX_TEMPFAIL, by which a program says that it left out only what was not the agent's doing."""
_DEATHS_BY_ACCIDENT = 2
_LEAST_ODDS = 1000
"""Against the missing ids being the list's last ones by chance."""


def fate_of(launch: Launch, missing: Collection[str], *, logs_crashes: bool) -> Fate:
    """Judge an ended launch. `logs_crashes` says that its harness leaves out no crashed trial."""
    record = launch.record()
    ids, status = list(record["tickets"]), record.get("status")
    if record.get("timed_out"):
        return "in doubt"
    if logs_crashes or status == _TRY_AGAIN or launch.was_interrupted:
        return "again"
    is_the_end = set(missing) == set(ids[len(ids) - len(missing) :])
    launches = Launch.all_in(launch.folder.parents[1])
    if status == 0:
        if is_the_end and math.comb(len(ids), len(missing)) >= _LEAST_ODDS:
            return "again"
        records = (each.record() for each in launches)
        earlier = next((r for r in records if r.get("left_out") == "second try"), None)
        if (
            missing
            and earlier
            and set(record["tickets"].values()) <= {*earlier["tickets"].values()}
        ):
            return "all failed"  # It was no accident, so the second tries that came are picked.
        if 2 * len(missing) > len(ids):  # So many are more likely a fault of the program.
            return "in doubt"
        return "second try" if missing and not earlier else "failed"
    was_killed = status is not None and status < 0
    deaths = sum(each.record().get("status") not in (None, 0, _TRY_AGAIN) for each in launches)
    return "again" if (is_the_end or was_killed) and deaths <= _DEATHS_BY_ACCIDENT else "in doubt"
