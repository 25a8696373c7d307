"""docs/commands.md, against the program's own --help."""

import re

from support.paths import ROOT


def flags_in_table(text):
    """Each flag of a table's first column, as --help writes it: --until=now|LSN."""
    cells = " ".join(re.findall(r"^\| (`-.*?) \| ", text, re.M)).replace("\\|", "|")
    return {flag.replace(" ", "=") for flag in re.findall(r"`(--[^`]+)`", cells)}


def test_page_has_every_command_and_flag(make_walpost):
    walpost = make_walpost()
    shared, *rest = re.split(r"^## (.*)", (ROOT / "docs/commands.md").read_text(), flags=re.M)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))

    def listed(pattern, *command):
        return re.findall(pattern, walpost.run(*command, "--help", config=None).stdout, re.M)

    assert list(sections) == listed(r"^  ([a-z-]+) ")
    for command, text in sections.items():
        flags = set(listed(r"^  (?:-., )?(--\S+)", command)) - {"--help"}
        assert flags_in_table(shared + text) == flags, command
