#!/usr/bin/python3
"""Test pxrescan's answers over generated schemas and queries.

They are compared with stock's, or with those of a twin database whose tables
are all local. The servers must be running on 127.0.0.1, have the superuser
postgres, and trust every role. Databases and roles named pxfuzz_SEED_* are
made on them, and dropped afterwards.

Exit status: 0 if all is well; 1 after a difference, a crash, an unexpected
error, a side that used the other's connection, or too small a batched, pipelined or
pushed-down share; 2 if the run could not be completed.
"""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg2

from campaign import Campaign
from deployment import Database
from options import parse_options
from session import connect


def _run(campaign: Campaign) -> None:
    options = campaign.options
    for port in (options.port, *options.shard_ports):
        connect(Database(port, "postgres"), wait=False).close()
    # Jobs end after their current case, so that they drop their databases.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: campaign.stop.set())
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(campaign.run_job, range(options.jobs)))


def _verdict(campaign: Campaign) -> int:
    options, tally = campaign.options, campaign.tally
    if tally.failures:
        return 1
    if tally.queries < options.queries:
        print("the run was not completed")
        return 2
    if not options.self_check and tally.batched < options.min_batched * tally.batchable:
        print(f"less than {options.min_batched:.0%} of the queries were batched")
        return 1
    if tally.pipelined < options.min_batched * tally.scripts:
        print(f"less than {options.min_batched:.0%} of the scripts were pipelined")
        return 1
    # Most must stay: they do not split or shrink, or stock sends them already.
    min_pushed_down = options.min_batched / 3
    if tally.pushed_down < min_pushed_down * tally.reports:
        print(f"less than {min_pushed_down:.0%} of the reports were pushed down")
        return 1
    return 0


def main() -> int:
    campaign = Campaign(parse_options(__doc__))
    started = time.monotonic()
    try:
        _run(campaign)
        status = _verdict(campaign)
    except psycopg2.Error as error:
        print(f"cannot go on: {str(error).strip()}", file=sys.stderr)
        status = 2
    print(campaign.tally.summary(time.monotonic() - started))
    return status


if __name__ == "__main__":
    sys.exit(main())
