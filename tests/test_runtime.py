"""The kernel cache, the memory guard, the progress bar and the process's warning filters."""

import io
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg
from bayesreg import ModelError, datasets, fit
from bayesreg.runtime import limits, memory, progress


def test_a_kernel_follows_any_change_and_survives_a_bad_cache(tmp_path):
    package = tmp_path / "bayesreg"
    shutil.copytree(Path(bayesreg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "constant.py").write_text("FACTOR = 2.0\n")
    (package / "scaled.py").write_text(
        "from .runtime.jit import kernel\nfrom .constant import FACTOR\n@kernel\ndef scaled(x): return FACTOR * x\n"
    )

    def run():
        """The kernel's value, and whether it was compiled."""
        command = [sys.executable, "-B", "-c", "from bayesreg.scaled import scaled; print(scaled(1.0))"]
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | {k: os.environ[k] for k in ("PATH", "HOME")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return float(done.stdout), "compiling" in done.stderr

    assert [run(), run()] == [(2, True), (2, False)]
    (package / "constant.py").write_text("FACTOR = 3.0\n")
    assert run() == (3, True)
    (file,) = tmp_path.rglob("*.kernel")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert run() == (3, True)
    file.unlink()
    file.mkdir()  # It can be neither read nor replaced.
    assert run() == (3, True)


@pytest.mark.parametrize(
    "membership, file", [("0::/jobs/mine", "jobs/memory.max"), ("4:cpu,memory:/mine", "memory/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(membership, file, tmp_path, monkeypatch):
    (tmp_path / "jobs/mine").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    (tmp_path / "jobs/mine/memory.max").write_text("max\n")
    (tmp_path / file).write_text("400000000\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    limits.require_memory(1e7, "This", "")
    with pytest.raises(ModelError, match=r"0\.10 GB"):
        limits.require_memory(2e7, "This", "")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce it.")
def test_an_address_space_limit_counts():
    script = """
import psutil, resource
from bayesreg.runtime.memory import allowed_bytes
resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 10**8] * 2)
print(allowed_bytes())
"""
    assert 5e7 < int(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout) <= 1e8


def test_a_very_wide_correlation_table_is_refused():
    draws = pd.DataFrame(np.random.default_rng(0).normal(size=(5, limits.SQUARE_TABLE + 1)))
    with pytest.warns(bayesreg.ModelWarning, match="too few"), pytest.raises(ModelError, match="statistics="):
        bayesreg.summarize(draws).tables["Corr"]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_bar_is_drawn_only_on_a_terminal(terminal, monkeypatch):
    class Output(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", output := Output())
    monkeypatch.setattr(progress, "_PATIENCE", -1.0)
    with progress.progress(10, True) as tick:
        tick(1)
    assert bool(output.getvalue()) == terminal


def test_a_fit_never_silences_all_warnings(monkeypatch):
    """A filter belongs to the whole process, so even a brief one can outlast threads that overlap in it."""

    def report():
        births, veteran, bayes = datasets.load("birthwt"), datasets.load("veteran"), dict(seed=1, nmc=4000)
        str(fit("bwt ~ age + race", births, family="gamma", link="identity"))
        str(fit("low ~ age", births, family="binomial", bayes=bayes))
        fit("Surv(time, status) ~ karno", veteran, family="cox").tables["ParameterEstimates"]

    report()
    blanket, add_filter = [], warnings._add_filter

    def spy(action, message, category, module, line, **options):
        if action == "ignore" and message is None and issubclass(bayesreg.ModelWarning, category):
            blanket.append(sys._getframe(2).f_code.co_filename)
        add_filter(action, message, category, module, line, **options)

    monkeypatch.setattr(warnings, "_add_filter", spy)
    report()
    assert not blanket
