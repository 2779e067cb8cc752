"""A run: jobs that each take a schema, load it and try its cases."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Iterator

import report
from cases import generate_case
from deployment import Deployment, Twin
from dice import dice_for
from options import Options
from owners import SIDE
from schemas import Schema, generate_schema
from session import Session, run_script
from settings import (
    TWIN_SETTINGS,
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
        """The twin is last. Altering a server reconnects, so A and B are apart."""
        options = self.options
        name = f"pxfuzz_{options.seed}_{job}"
        ports = options.port, options.shard_ports
        twin = Twin(f"{name}_twin", options.port)
        if options.self_check:
            return [*(Deployment(f"{name}{x}", *ports, None) for x in "ab"), twin]
        return [Deployment(name, *ports, options.library), twin]

    def _run_schema(self, deployments: list[Deployment], numbers: range) -> None:
        shard_count = len(self.options.shard_ports)
        dice = dice_for(self.options.seed, "schema", numbers[0] // CASES_PER_SCHEMA)
        schema = generate_schema(dice, shard_count)
        with ExitStack() as cleanup:
            sides = []
            for deployment in deployments:
                servers = server_options(dice, len(deployment.shards))
                run_script(deployment.load(schema.definition, servers))
                session = cleanup.enter_context(closing(Session(deployment)))
                sides.append(Side("", session, {}, servers))
            version = sides[0].session.major_version()
            for number in numbers:
                if self.stop.is_set():
                    break
                self._record(self._run_case(number, schema, version, sides), schema)

    def _run_case(
        self, number: int, schema: Schema, version: int, sides: list[Side]
    ) -> Trial:
        dice = dice_for(self.options.seed, "case", number)
        case = generate_case(dice, schema, version, self.options.kinds)
        planner, output = planner_settings(dice, case), output_settings(dice, case)

        def side(index: int, label: str, settings: Settings) -> Side:
            return replace(sides[index], label=label, settings=settings | output)

        twin = side(-1, "twin", TWIN_SETTINGS)
        if not self.options.self_check:
            shared = planner | extension_settings(dice, case)
            stock, candidate = (
                side(0, f"pxrescan {on}", shared | {"pxrescan.enabled": on, SIDE: on})
                for on in ("off", "on")
            )
        elif case.yardstick.is_stock:
            stock = side(0, "stock A", planner)
            candidate = side(1, "stock B", planner_settings(dice, case))
        else:
            twin = side(-1, "twin A", planner | TWIN_SETTINGS)
            candidate = side(-1, "twin B", planner_settings(dice, case) | TWIN_SETTINGS)
            stock = replace(twin)
        always = case.is_script or case.is_report or case.is_whole
        sampled = always or number % _EXPLAIN_EVERY == 0
        explain = sampled and not self.options.self_check
        return run_trial(number, case, stock, twin, candidate, explain)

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
