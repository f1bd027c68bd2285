"""The interleaved rounds, within the time allowed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from .measure import Failed
from .report import Report
from .results import Results
from .rows import Row

ROUNDS_AGAIN = 5


@dataclass
class Run:
    results: Results
    progress: Callable[[str], None] = lambda line: None
    after_round: Callable[[], None] = lambda: None
    clock: Callable[[], float] = time.monotonic

    def round(self, cases: Sequence[Row], number: int) -> None:
        """Runs every contender of every case once. Each round starts one further on, so that drift
        hits all. The cases of a row are compared too, as 2 workers are with 1."""
        entries = [(row, who) for row in cases for who in row.contenders]
        for place in range(len(entries)):
            row, who = entries[(number + place) % len(entries)]
            if self.results.failed(row.key, who):
                continue
            self.progress(f"round {number + 1}: {row.key}, {who}")
            try:
                self.results.add(row.key, who, row.contenders[who].measure())
            except (Failed, OSError) as error:
                self.results.fail(row.key, who, str(error))
        self.after_round()

    def all(self, rows: Sequence[Row], rounds: int, seconds: float) -> None:
        """Every row gets its first round. Later ones come in pairs, so that there is a middle one,
        and are left out if they would end too late."""
        groups = [list(cases) for _, cases in groupby(rows, lambda row: (row.section, row.name))]
        deadline, costs = self.clock() + seconds, []
        for cases in groups:
            start = self.clock()
            self.round(cases, 0)
            costs.append(self.clock() - start)
        for first in range(1, rounds, 2):
            for cases, cost in zip(groups, costs):
                numbers = range(first, min(first + 2, cases[0].rounds(rounds)))
                if self.clock() + cost * len(numbers) <= deadline:
                    for number in numbers:
                        self.round(cases, number)

    def doubted_again(self, rows: Sequence[Row]) -> None:
        """The worst of many short runs is partly chance, so it is replaced by fresh ones."""
        for row in rows:
            lead = Report(self.results).lead(row)
            if lead is not None and lead < row.again_below:
                self.results.forget(row.key)
                for number in range(ROUNDS_AGAIN):
                    self.round([row], number)
