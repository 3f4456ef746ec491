"""Default fits of other shapes and sizes, each in a new process, with its peak memory."""

import functools

from .measure import in_new_process

SHAPES = {
    "logistic, 500 x 8": "simulated(500, 7), family='binomial'",
    "Cox, 500 x 8": "simulated(500, 8, 'cox'), family='cox'",
    "logistic, 40 x 5": "simulated(40, 4), family='binomial'",
    "logistic, 400 x 41": "simulated(400, 40), family='binomial'",
    "logistic, 3,000 x 201": "simulated(3000, 200), family='binomial'",
    "rare events, 50,000 x 11": "simulated(50_000, 10, intercept=-7), family='binomial'",
    "probit, 20,000 x 11": "simulated(20_000, 10), family='binomial', link='probit'",
    "gamma, 20,000 x 11": "simulated(20_000, 10, 'gamma'), family='gamma', link='log'",
    "Jeffreys, 20,000 x 11": "simulated(20_000, 10), family='binomial', prior='jeffreys'",
    "a 200-level factor, 20,000 rows": "factors(20_000, [200, 10, 5]), family='binomial'",
    "a 50-level factor with empty cells, 2,000 rows": "factors(2000, [50, 4], 0.05), family='binomial'",
    "linear, 1,000,000 x 21": "simulated(1_000_000, 20, 'normal')",
    "logistic, 1,000,000 x 21": "simulated(1_000_000, 20), family='binomial'",
    "Poisson, 1,000,000 x 21": "simulated(1_000_000, 20, 'poisson'), family='poisson'",
    "logistic, 1,000,000 x 21 from 5 factors": "factors(1_000_000, [5] * 5), family='binomial'",
}

SCRIPT = """
import time, warnings
from bayesreg import fit
from benchmarks.measure import Timed
from benchmarks.workloads import factors, simulated
warnings.simplefilter("ignore")

def run(problem, prior=None, **options):
    formula, data = problem
    for rows, nmc in ((20_000, 300), (None, 10_000)):  # The first loads the kernels.
        start = time.perf_counter()
        result = fit(formula, data[:rows], **options, bayes=dict(seed=1, nmc=nmc, coeffprior=prior, progress=False))
        result.tables["FitStatistics"]
        seconds = time.perf_counter() - start
    sampler = result.tables["ModelInfo"].loc["Sampling Algorithm", "Value"].split(", each")[0]
    print(sampler, seconds, Timed(result.chains, seconds).ess, sep="|")

run({})
"""


def row(arguments: str) -> dict[str, str]:
    printed, _, memory = in_new_process(SCRIPT.format(arguments))
    sampler, seconds, ess = printed.split("|")
    return {
        "Sampler": sampler,
        "Seconds, with DIC": f"{float(seconds):.3g}",
        "Least ESS": f"{float(ess):,.0f}",
        "Peak GB": f"{memory:.2f}",
    }


WORKLOADS = {name: functools.partial(row, arguments) for name, arguments in SHAPES.items()}
