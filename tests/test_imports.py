"""Imports run one way, and heavy libraries wait until they are needed."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "bayesreg"


def imported_by(path):
    """The package's top-level modules that a file imports, at its top or later."""
    folders = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level > len(folders):
            yield from [node.module.partition(".")[0]] if node.module else (alias.name for alias in node.names)


def test_no_two_packages_depend_on_each_other():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        graph.setdefault(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), set()).update(imported_by(path))
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("design") < order.index("models") < order.index("samplers") < order.index("results")
    assert not {"models", "samplers"} & (graph["posterior"] | graph["report"])


def test_a_linear_fit_needs_no_compiler_and_no_plots():
    script = """
import sys, bayesreg
str(bayesreg.fit("y ~ logx1", bayesreg.datasets.load("simulated_surgery"), bayes=True))
print(sorted({"numba", "matplotlib", "arviz_stats"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_the_first_kernels_may_be_asked_for_by_several_threads_at_once():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from bayesreg import datasets
from bayesreg import fit
sys.setswitchinterval(1e-5)
data = datasets.load("birthwt")
with ThreadPoolExecutor(4) as pool:
    print(len(set(pool.map(lambda _: str(fit("low ~ age", data, family="binomial", bayes=dict(seed=1))), range(4)))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "1", done.stderr
