"""Prints the table for docs/compatibility.md. With --write, it replaces the one there."""

import json
import sys
import tempfile
from pathlib import Path

from tests.compatibility.differences import INTENDED, differences
from tests.compatibility.refusals import BY_NAME
from tests.compatibility.script import observe_both
from tests.support.processes import ROOT

DOC = ROOT / "docs" / "compatibility.md"
HEAD = "| feature | reference | Leadhand | same |\n|---|---|---|---|\n"


def shown(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, [], {}):
        return "none"
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def cell(facts):
    return "; ".join(f"{fact}: {shown(value)}" for fact, value in facts.items()).replace("|", r"\|").replace("\n", " ")


def table(reference, ours):
    different, rows = differences(reference, ours), []
    for feature, seen in reference.items():
        facts = different.get(feature)
        intended, why = INTENDED.get(feature, (None, ""))
        verdict = f"no. {why}" if why and facts == intended else "no"
        rows.append(f"| {feature} | {cell(seen)} | {cell(facts or {})} | {verdict if facts else 'yes'} |\n")
    refused = sum(facts == {"answer": BY_NAME} for facts in different.values())
    counts = f"{len(rows) - len(different)} see the same, {len(different) - refused} differ, and {refused} are refused"
    return f"Of {len(rows)} checks, {counts} by name.\n\n{HEAD}{''.join(rows)}"


def with_table(doc, text):
    """The table is all that follows the last heading."""
    return doc[: doc.index("\n", doc.rindex("\n## ") + 1)] + "\n\n" + text


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        text = table(*observe_both(Path(folder)))
    if sys.argv[1:] == ["--write"]:
        DOC.write_text(with_table(DOC.read_text(), text))
    else:
        print(text, end="")
