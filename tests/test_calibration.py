"""Calibration by simulation for survival, grouped and mixture models. That of GLMs is in test_glm_posterior.py.

If parameters come from the prior and data from the model, each parameter's rank among its posterior draws is uniform.
The data sets are small, so that the prior matters and the posterior is far from normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

from bayesreg import fit
from bayesreg import priors as P
from bayesreg.families import Mixture, Piecewise

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
LEVEL = 0.001
"""The chance that a right sampler fails a model's test, over all its parameters."""
X, GROUP = np.tile([-1.0, 0.0, 1.0], 5), np.repeat(np.arange(5), 3)


class Study(NamedTuple):
    formula: str
    family: object
    prior: dict
    simulate: Callable
    """Data from the true parameters. It may put them in the order in which they are printed."""
    wrong: dict
    """A prior that the parameter did not come from."""


def censored(time, rng):
    stop = rng.uniform(1, 4, len(X))
    return {"x": X, "t": np.minimum(time, stop), "dead": time < stop}


def weibull(true, rng):
    return censored(np.exp(true["Intercept"] + true["x"] * X) * rng.weibull(1 / true["Scale"], len(X)), rng)


def piecewise(true, rng):
    early, late = (rng.exponential(np.exp(-true["x"] * X) / true[name]) for name in ("Lambda1", "Lambda2"))
    return censored(np.where(early < 0.7, early, 0.7 + late), rng)


def grouped(true, rng):
    effects = rng.normal(0, true["sd(g)"], 5)
    chance = special.expit(true["Intercept"] + true["x"] * X + effects[GROUP])
    return {"x": X, "g": GROUP, "n": 4, "r": rng.binomial(4, chance)}


def mixture(true, rng):
    """Both components have the same prior, so sorting the means restricts it to components in order."""
    true["Intercept_1"], true["Intercept_2"] = sorted([true["Intercept_1"], true["Intercept_2"]])
    labels = np.where(rng.random(len(X)) < true["Weight_1"], 1, 2)
    return {"y": [rng.normal(true[f"Intercept_{k}"], np.sqrt(true[f"Dispersion_{k}"])) for k in labels]}


SLOPE, MEAN, VARIANCE = P.Normal(sd=0.5), P.Normal(sd=2), P.InverseGamma(shape=4, scale=2)
STUDIES = {
    "weibull": Study(
        "Surv(t, dead) ~ x",
        "weibull",
        {"Intercept": P.Normal(sd=0.5), "x": SLOPE, "Scale": P.LogNormal(-0.3, sd=0.3)},
        weibull,
        {"Scale": P.LogNormal(0.7, sd=0.3)},
    ),
    "piecewise": Study(
        "Surv(t, dead) ~ x",
        Piecewise([0.7]),
        {"x": SLOPE, "Lambda1": P.Gamma(shape=4, rate=8), "Lambda2": P.Gamma(shape=4, rate=4)},
        piecewise,
        {"Lambda1": P.Gamma(shape=16, rate=8)},
    ),
    "grouped": Study(
        "r/n ~ x + (1 | g)",
        "binomial",
        {"Intercept": P.Normal(sd=0.7), "x": SLOPE, "sd(g)": P.HalfNormal(sd=1)},
        grouped,
        {"sd(g)": P.LogNormal(1, sd=0.3)},
    ),
    "mixture": Study(
        "y ~ 1",
        Mixture("normal", 2),
        {
            "Intercept_1": MEAN,
            "Intercept_2": MEAN,
            "Dispersion_1": VARIANCE,
            "Dispersion_2": VARIANCE,
            "Weight_1": P.Beta(3, 3),
        },
        mixture,
        dict.fromkeys(["Dispersion_1", "Dispersion_2"], P.InverseGamma(shape=4, scale=16)),
    ),
}


def p_value(study, replicates, changes):
    """Kolmogorov's tests of the ranks and of their distances from the middle, with Bonferroni's correction."""
    rng, ranks = np.random.default_rng(1), []
    bayes = dict(prior=study.prior | changes, nbi=100, nmc=400, thin=10, diagnostics="none", progress=False)
    for seed in range(replicates):
        true = {name: prior.sample(1, rng)[0] for name, prior in study.prior.items()}
        draws = fit(study.formula, study.simulate(true, rng), family=study.family, bayes=bayes | {"seed": seed}).draws
        ranks.append([((draws[name] < value).sum() + rng.random()) / (len(draws) + 1) for name, value in true.items()])
    columns = np.hstack([ranks, np.abs(2 * np.array(ranks) - 1)]).T
    return len(columns) * min(stats.kstest(column, "uniform").pvalue for column in columns)


@pytest.mark.parametrize("name", STUDIES)
def test_ranks_are_uniform(name):
    assert p_value(STUDIES[name], 40, {}) > LEVEL


@pytest.mark.parametrize("name", STUDIES)
def test_ranks_are_not_uniform_under_a_wrong_prior(name):
    assert p_value(STUDIES[name], 10, STUDIES[name].wrong) < LEVEL
