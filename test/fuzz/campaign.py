"""A run: jobs that each take a schema, load it and try its cases."""

import threading
from contextlib import ExitStack, closing
from typing import Iterator

import report
from cases import generate_case
from deployment import Deployment
from dice import dice_for
from options import Options
from schemas import Schema, generate_schema
from session import Session, run_script
from settings import (
    Settings,
    extension_settings,
    output_settings,
    planner_settings,
    server_options,
)
from tally import Tally
from trial import Side, Trial, run_trial

CASES_PER_SCHEMA = 400
_EXPLAIN_EVERY = 10
_PROGRESS_EVERY = 10_000


def _split_by_schema(start: int, count: int) -> Iterator[range]:
    end = start + count
    for first in range(start - start % CASES_PER_SCHEMA, end, CASES_PER_SCHEMA):
        yield range(max(first, start), min(first + CASES_PER_SCHEMA, end))


class Campaign:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.tally = Tally()
        self.stop = threading.Event()
        self._lock = threading.Lock()
        self._pending = _split_by_schema(options.start, options.queries)

    def run_job(self, job: int) -> None:
        try:
            self._run_job(job)
        except BaseException:
            self.stop.set()
            raise

    def _run_job(self, job: int) -> None:
        numbers = self._take()
        if numbers is None:
            return
        deployments = self._deployments(job)
        with ExitStack() as cleanup:
            for deployment in deployments:
                if self.options.keep_databases:
                    print(f"keeping database {deployment.name} and its shards")
                else:
                    cleanup.callback(run_script, deployment.drop())
                run_script(deployment.create())
            while numbers is not None:
                self._run_schema(deployments, numbers)
                numbers = self._take()

    def _take(self) -> range | None:
        with self._lock:
            return None if self.stop.is_set() else next(self._pending, None)

    def _deployments(self, job: int) -> list[Deployment]:
        """Altering a server reconnects, so each set of options has its own."""
        options = self.options
        name = f"pxfuzz_{options.seed}_{job}"
        ports = options.port, options.shard_ports
        if options.self_check:
            return [Deployment(f"{name}{twin}", *ports, None) for twin in "ab"]
        return [Deployment(name, *ports, options.library)]

    def _run_schema(self, deployments: list[Deployment], numbers: range) -> None:
        shard_count = len(self.options.shard_ports)
        dice = dice_for(self.options.seed, "schema", numbers[0] // CASES_PER_SCHEMA)
        schema = generate_schema(dice, shard_count)
        with ExitStack() as cleanup:
            sessions = []
            for deployment in deployments:
                servers = server_options(dice, len(deployment.shards))
                run_script(deployment.load(schema.definition, servers))
                session = cleanup.enter_context(closing(Session(deployment)))
                sessions.append((session, servers))
            version = sessions[0][0].major_version()
            for number in numbers:
                if self.stop.is_set():
                    break
                self._record(self._run_case(number, schema, version, sessions), schema)

    def _run_case(
        self,
        number: int,
        schema: Schema,
        version: int,
        sessions: list[tuple[Session, list[Settings]]],
    ) -> Trial:
        dice = dice_for(self.options.seed, "case", number)
        case = generate_case(dice, schema, version)
        planner, output = planner_settings(dice, case), output_settings(dice)
        if self.options.self_check:
            sides = {"stock A": planner, "stock B": planner_settings(dice, case)}
        else:
            shared = planner | extension_settings(dice)
            sides = {
                f"pxrescan {state}": shared | {"pxrescan.enabled": state}
                for state in ("off", "on")
            }
        reference, candidate = (
            Side(label, session, settings | output, servers)
            for (label, settings), (session, servers) in zip(
                sides.items(), (sessions[0], sessions[-1])
            )
        )
        sampled = bool(case.script or case.is_report) or number % _EXPLAIN_EVERY == 0
        explain = sampled and not self.options.self_check
        return run_trial(number, case, reference, candidate, explain)

    def _record(self, trial: Trial, schema: Schema) -> None:
        options = self.options
        with self._lock:
            self.tally.add(trial)
            if self.tally.queries % _PROGRESS_EVERY == 0:
                print(f"{self.tally.queries} queries so far", flush=True)
            if trial.failure is None:
                return
            if not options.keep_going:
                self.stop.set()
            rerun = options.rerun(trial.number)
            print(report.brief(trial, trial.failure))
            options.output.mkdir(parents=True, exist_ok=True)
            path = options.output / f"pxfuzz_{options.seed}_{trial.number}.sql"
            path.write_text(report.script(trial, schema.definition, rerun), "utf-8")
            print(f"\nreproduce: {report.psql_command(trial, str(path))}")
            print(f"rerun: {rerun}\n", flush=True)
