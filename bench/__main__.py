"""Runs the cases and prints their figures. Exits with 1 if a target is missed."""

import argparse
import importlib
import os
import pkgutil
import sys

from bench import CASES, Target, cases
from bench.lab import Lab

# Ten times the work may take this many times as much. The excess allows for noise.
GROWTH_LIMIT = 12


def describe(figures):
    return f"{figures.wall * 1000:8.1f} ms {figures.cpu * 1000:8.1f} ms CPU {figures.rss:6.1f} MB"


def judge(target, ours, other):
    value = target.figure(ours, other)
    seen = target.text.format(f"{value:.3g}")
    wanted = f"at {'least' if target.at_least else 'most'} {target.limit:g}"
    print(f"  {'met   ' if target.met(value) else 'MISSED'} {seen} ({wanted})")
    return target.met(value)


def run_at(case, label, divisor, runs):
    """Returns our Figures, and whether each target was met. Targets are for the full size."""
    with Lab(divisor) as lab:
        trial = case.prepare(lab)
        ours, *peer = lab.measure([trial.ours, *filter(None, [trial.peer])], runs or case.runs)
        print(f"  {label:6} muster {describe(ours)}")
        peer = peer[0] if peer else None
        if peer:
            print(f"  {'':6} peer   {describe(peer)}   {peer.wall / ours.wall:.3g}x")
        return ours, [judge(target, ours, peer) for target in trial.targets if divisor == 1]


def run(case, options):
    print(f"\n{case.name}: {case.title}")
    tenth, _ = run_at(case, "tenth", 10, options.runs)
    if options.tenth:
        return []
    full, verdicts = run_at(case, "full", 1, options.runs)
    growth = [
        Target("{}x the CPU time of a tenth", lambda a, b: a.cpu / b.cpu, GROWTH_LIMIT),
        Target("{}x the memory of a tenth", lambda a, b: a.rss / b.rss, GROWTH_LIMIT),
    ]
    return verdicts + [judge(target, full, tenth) for target in growth]


def main():
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("names", nargs="*", metavar="CASE", help="the start of a case's name")
    parser.add_argument("--runs", type=int, help="timed runs of each command")
    parser.add_argument("--tenth", action="store_true", help="only at a tenth of the size")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    options = parser.parse_args()
    for name in options.names:
        if not any(case.name.startswith(name) for case in CASES):
            parser.error(f"no case starts with '{name}'; see --list")
    chosen = [case for case in CASES if case.name.startswith(tuple(options.names or [""]))]
    if options.list:
        print("\n".join(f"{case.name:16} {case.title}" for case in chosen))
        return 0

    sys.stdout.reconfigure(line_buffering=True)
    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}")
    verdicts = [verdict for case in chosen for verdict in run(case, options)]
    print(f"\n{sum(verdicts)} targets met, {verdicts.count(False)} missed")
    return 0 if all(verdicts) else 1


sys.exit(main())
