"""Cloud Logging: entries.list, with the part of its query language that muster needs."""

import functools
import operator
import re

from support.google import store
from support.google.errors import Invalid
from support.google.store import handles

TERM = r'((?:\w+|"[^"]+")(?:\.(?:\w+|"[^"]+"))*)(>=|<=|=|:)"([^"\\]*)"'
TESTS = {"=": operator.eq, ":": operator.contains, ">=": operator.ge, "<=": operator.le}


def exact_time(text):
    """An RFC 3339 time in UTC, in a form that sorts."""
    whole, _, fraction = text.removesuffix("Z").partition(".")
    return f"{whole}.{fraction:0<9}"


def holds(term, entry):
    path, sign, wanted = term.groups()
    keys = [key.strip('"') for key in re.findall(r'\w+|"[^"]+"', path)]
    value = functools.reduce(lambda tree, key: (tree or {}).get(key), keys, entry)
    if path == "timestamp":
        value, wanted = exact_time(value), exact_time(wanted)
    return value is not None and TESTS[sign](value, wanted)


def parse(tokens):
    """Returns a test of an entry. As at Google, OR binds more tightly than AND."""
    groups = []
    while tokens and tokens[0] != ")":
        joins = tokens[0] == "OR"
        if tokens[0] in ("AND", "OR"):
            tokens.pop(0)
        token = tokens.pop(0)
        if token == "(":
            test = parse(tokens)
            tokens.pop(0)
        elif term := re.fullmatch(TERM, token):
            test = functools.partial(holds, term)
        else:
            raise Invalid(f"Unparseable filter at {token}")
        groups += [] if joins else [[]]
        groups[-1].append(test)
    return lambda entry: all(any(test(entry) for test in group) for group in groups)


@handles("logging.entries.list")
def list_entries(call):
    text, order = call.body["filter"], call.body.get("orderBy", "timestamp asc")
    if len(text) > 20_000 or call.body.get("pageSize", 0) > 1000:
        raise Invalid("the filter or the page is too long")
    if order not in ("timestamp asc", "timestamp desc"):
        raise Invalid(f"cannot order by {order}")
    matches = parse([token[0] for token in re.finditer(rf"{TERM}|[()]|\w+|\S", text)])
    homes = tuple(f"{name}/" for name in call.body["resourceNames"])
    found = [e for name, e in call.resources.items() if name.startswith(homes) and matches(e)]
    found.sort(key=lambda entry: exact_time(entry["timestamp"]))
    return store.page(call, found[::-1] if order.endswith("desc") else found)
