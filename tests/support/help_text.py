"""Reading what --help prints."""

import re


def section(text, heading):
    """What stands under a heading, such as "Example"; empty if there is none."""
    return text.partition(f"{heading}:\n")[2].partition("\n\n")[0]


def commands_under(muster, *topic):
    """The words of each command that the help lists."""
    listed = section(muster(*topic, "--help").out, "Commands")
    return [[*topic, *name.split()] for name in re.findall(r"^  (\S+(?: \S+)*)", listed, re.M)]
