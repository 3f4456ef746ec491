"""GLMs and Cox models beside the peers."""

import functools

from bayesreg import fit

from . import workloads as data
from .measure import against, ours
from .peers import all_peers
from .workloads import Workload

# Each has its target as a multiple of the fastest peer, by sampler.
CASES = {
    "linear, birthwt, 189 x 5": (Workload("normal", data.birthwt, 100_000, 100_000), {None: 2}),
    "logistic, Pima, 532 x 8": (Workload("binomial", data.pima, 100_000, 100_000), {None: 2, "im": 3}),
    "Cox, veteran, 137 x 8": (Workload("cox", data.veteran, 100_000, 100_000), {None: 1, "im": 2}),
    "Poisson, NMES1988, 4,406 x 9": (Workload("poisson", data.nmes, 10_000, 10_000), {None: 5}),
    "negative binomial, NMES1988": (Workload("negbin", data.nmes, 10_000, 4_000), {None: 25}),
    "Cox, flchain, 7,874 x 5": (Workload("cox", data.flchain, 10_000, 10_000), {None: 8}),
    "logistic, 2,000 x 101": (Workload("binomial", lambda: data.simulated(2000, 100), 10_000, 10_000), {None: 6}),
    "logistic, 100,000 x 21": (Workload("binomial", lambda: data.simulated(100_000, 20), 10_000, 1_000), {None: 75}),
}


@functools.cache
def _peers(workload: Workload) -> dict:
    return all_peers(workload, slow=workload.problem[1].size < 100_000)


def row(workload: Workload, sampling: str | None, target: float) -> dict[str, str]:
    bayes = dict(seed=1, nmc=workload.draws, sampling=sampling, progress=False)
    return against(ours(lambda: fit(*workload.problem, family=workload.family, bayes=bayes)), _peers(workload), target)


WORKLOADS = {
    name + f", `{sampling}`" * bool(sampling): functools.partial(row, workload, sampling, target)
    for name, (workload, targets) in CASES.items()
    for sampling, target in targets.items()
}
