"""Drives the program of relay.c, which ends when this process does."""

import subprocess


class Relay:
    """Links to the target ports; ports[n] leads to targets[n]."""

    def __init__(self, program: str, targets: list[int]) -> None:
        self._process = subprocess.Popen(
            [program, *map(str, targets)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._delay_us = 0
        self.ports = self._read_numbers()

    def set_latency(self, milliseconds: float) -> None:
        self._delay_us = round(milliseconds * 1000)
        self.take_trips()

    def take_trips(self) -> list[int]:
        """Returns each link's round trips since the last call."""
        return self._take_counts()[:-1]

    def take_waits(self) -> int:
        """Returns the round trips that followed one another since either call."""
        return self._take_counts()[-1]

    def _take_counts(self) -> list[int]:
        print(self._delay_us, file=self._process.stdin, flush=True)
        return self._read_numbers()

    def _read_numbers(self) -> list[int]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError("the relay has stopped")
        return [int(word) for word in line.split()]
