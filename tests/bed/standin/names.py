"""Kubernetes' rules for names, and its way to word a complaint about a field."""

import json
import re

TOO_LONG = "must be no more than 63 characters"


def invalid(path, value, why):
    return f"{path}: Invalid value: {json.dumps(value)}: {why}"


def check_label_name(path, name, too_long=TOO_LONG):
    if len(name) > 63:
        yield invalid(path, name, too_long)
    if not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name):
        why = (
            "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start"
            " with an alphabetic character, and end with an alphanumeric character"
        )
        yield invalid(path, name, why)


def is_subdomain(name):
    part = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
    return len(name) <= 253 and bool(re.fullmatch(rf"{part}(\.{part})*", name))


def is_label_key(key):
    prefix, slash, name = key.rpartition("/")
    well_formed = re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", name, re.ASCII)
    return bool(well_formed) and (not slash or is_subdomain(prefix))
