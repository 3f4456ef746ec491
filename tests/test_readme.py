"""The README's commands are the ones that work, and its report is the one that they print."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
RUN, TEST = re.findall(r"^```sh\n(.*)\n```", README, re.M)


def test_the_example_prints_the_report_shown():
    command = [sys.executable, "-m", "bayesreg", *shlex.split(RUN.split(".venv/bin/bayesreg")[1])]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    shown = re.search(r"^```text\n(.*?)^```", README, re.M | re.S)[1].splitlines()[:-1]
    assert set(shown) <= set(printed.splitlines())


def test_ci_calls_the_test_command():
    assert TEST in (ROOT / ".ci" / "run").read_text(encoding="utf-8")
