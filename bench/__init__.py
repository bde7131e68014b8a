"""Benchmarks of muster against its peers. docs/performance.md has the method.

A case is a function in any module of `bench.cases`:

    @case("name", "what it does")
    def name(lab):
        ours = Command(lab.muster("job", "list"))
        return Trial(ours, Command(["kubectl", "get", "jobsets"]), [faster(2), memory(64)])

It is called twice, with a Lab for a tenth of the size and with one for the whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

CASES = []


@dataclass
class Command:
    argv: list | Callable  # or a function that prepares a run, untimed, and returns its argv
    check: Callable | None = None  # given the Path of each run's stdout; raises if it is wrong


@dataclass
class Figures:
    """Medians in seconds, and the peak of resident memory in MB."""

    wall: float
    cpu: float
    rss: float


@dataclass
class Target:
    text: str  # with {} for a figure
    figure: Callable  # of our Figures and the peer's
    limit: float
    at_least: bool = False

    def met(self, value):
        return value >= self.limit if self.at_least else value <= self.limit


@dataclass
class Trial:
    ours: Command
    peer: Command | None
    targets: list = field(default_factory=list)


@dataclass
class Case:
    name: str
    title: str
    runs: int
    prepare: Callable


def case(name, title, runs=5):
    def register(prepare):
        CASES.append(Case(name, title, runs, prepare))
        return prepare

    return register


def faster(times):
    return Target("{}x as fast", lambda ours, peer: peer.wall / ours.wall, times, at_least=True)


def slower(times):
    return Target("{}x the time", lambda ours, peer: ours.wall / peer.wall, times)


def cpu_share(share):
    return Target("{}x the CPU", lambda ours, peer: ours.cpu / peer.cpu, share)


def memory(megabytes):
    return Target("{} MB", lambda ours, _: ours.rss, megabytes)
