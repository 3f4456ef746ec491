"""Heavy libraries wait until they are needed."""

import subprocess
import sys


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
