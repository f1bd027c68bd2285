"""A row is one case of one workload, and those who run it. benches/README.md describes the work."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from . import measure
from .measure import Command
from .results import Sample

WORKERS = (1, 2)
SHAPES = {"weft": "shapes-weft", "Tokio": "shapes-tokio", "Go": "shapes-go"}
# About what a round of work takes. It only sizes the cases: no result depends on it.
NS_PER_ROUND = 1.3


@dataclass(frozen=True)
class Contender:
    programs: tuple[str, ...]
    measure: Callable[[], Sample]


@dataclass(frozen=True)
class Row:
    section: str
    name: str
    case: str  # numbers, between slashes
    contenders: dict[str, Contender]
    # Of every five rounds, how many it takes part in. Slow rows would fill the whole run, and those
    # that count bytes do not vary.
    of_five: int = 5
    is_drawn: bool = False
    # A lead below this is not believed until the row has been run again.
    again_below: float = 0

    @property
    def key(self) -> str:
        return f"{self.name}/{self.case}"

    @property
    def numbers(self) -> list[int]:
        return [int(word) for word in self.case.split("/")]

    @property
    def label(self) -> str:
        return f"`{self.key}`" + ", drawn" * self.is_drawn

    def rounds(self, asked: int) -> int:
        return math.ceil(asked * self.of_five / 5)


def case_of(*numbers: int) -> str:
    return "/".join(map(str, numbers))


def drawn(row: Row, again_below: float = 0) -> Row:
    return replace(row, is_drawn=True, again_below=again_below)


def draw(random: Random, low: int, high: int) -> int:
    """Each order of magnitude is as likely as the next."""
    return round(low * math.pow(high / low, random.random()))


def rounds_for(milliseconds: float) -> int:
    return int(round(milliseconds * 1e6 / NS_PER_ROUND, -4))


def self_timed(program: str, *arguments: object, setting: str | None = None) -> Contender:
    return Contender((program,), partial(measure.self_timed, Command(program, arguments, setting)))


def shape_server(who: str, shape: str, rounds: int, count: int,
                 setting: str | None = None) -> Command:
    return Command(SHAPES[who], (shape, 2, rounds, count, "{port}"), setting)


def paced_load(connections: int, per_second: int, seconds: float, *rounds: int,
               warm_up: float = 0.05, options: tuple[object, ...] = ()) -> Command:
    return Command("paced-load",
                   ("-w", warm_up, *options, "{port}", connections, per_second, seconds, *rounds))


def under_load(server: Command, load: Command) -> Contender:
    return Contender((server.program, load.program), partial(measure.under_load, server, load))
