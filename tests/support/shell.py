"""Running programs other than walpost, and reading the commands that the manual shows."""

import re
import subprocess

from support.paths import ROOT
from support.walpost import clean_environment


def output_of(*command, env=None, **options):
    """Runs a command, which must succeed, and returns its standard output."""
    environment = clean_environment() | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def code_blocks(page, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
