"""The members that a long sweep has solved, kept in its journal so that it resumes after a kill."""

import itertools
from collections.abc import Iterator
from time import monotonic

import numpy as np

from thermojax import hosts
from thermojax.cases.sweep import Sweep
from thermojax.files.journal import Journal

KEEP_EVERY = 5.0  # s; a sweep that is over sooner writes nothing


class Records:
    """Puts into `sweep` what earlier runs kept. `tries` counts how often each member has been solved."""

    def __init__(self, journal: Journal, sweep: Sweep) -> None:
        self._journal, self._sweep = journal, sweep
        self.tries = np.zeros(len(sweep.status), np.int8)
        self._count, self._kept_at = 0, monotonic()
        self._waiting: list[np.ndarray] = []
        for rows, temperature, status, tries in self._earlier():
            sweep.temperature[rows], sweep.status[rows], self.tries[rows] = temperature, status, tries
            self._count += 1

    def _earlier(self) -> Iterator[list[np.ndarray]]:
        for number in itertools.count():
            record = self._journal.recall(number)
            # A network folder may show one host what it does not yet show another.
            if "no" in hosts.exchange("sweep recalled", "no" if record is None else "yes"):
                return
            yield record

    def note(self, rows: np.ndarray) -> None:
        """These members have just been solved."""
        if not self._journal.writes:
            return
        self._waiting.append(rows)
        if monotonic() - self._kept_at > KEEP_EVERY:
            rows, sweep = np.concatenate(self._waiting), self._sweep
            self._journal.keep(
                self._count, [rows, sweep.temperature[rows], sweep.status[rows], self.tries[rows]]
            )
            self._count, self._kept_at, self._waiting = self._count + 1, monotonic(), []
