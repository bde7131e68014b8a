"""Command lines of xpk that public recipes use."""

import json

from support.google import PROJECT


def real_lines(shared, noun):
    """Those of `xpk NOUN`, as words for muster, in the fake's project."""
    cases = map(json.loads, (shared / "data/real-commands.jsonl").read_text().splitlines())
    lines = [case["argv"] for case in cases if case["argv"][:2] == ["xpk", noun]]
    return [[word.replace("demo-proj", PROJECT) for word in line] for line in lines]
