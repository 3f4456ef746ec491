"""Every family and link, written again with SciPy, and small data sets for them."""

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesreg import priors

LINKS = {
    "identity": (lambda mu: mu, lambda eta: eta),
    "log": (np.log, np.exp),
    "logit": (special.logit, special.expit),
    "probit": (special.ndtri, special.ndtr),
    "cloglog": (lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
    "inverse": (lambda mu: 1 / mu, lambda eta: 1 / eta),
    "inverse_squared": (lambda mu: mu**-2.0, lambda eta: eta**-0.5),
    "sqrt": (np.sqrt, lambda eta: np.where(eta > 0, eta**2, np.nan)),
}
POSITIVE = ("log", "identity", "inverse", "inverse_squared", "sqrt")
UNIT = ("logit", "probit", "cloglog", "log", "identity")
FAMILIES = {
    "normal": tuple(LINKS), "gamma": POSITIVE, "igaussian": POSITIVE, "binomial": UNIT, "betabinomial": UNIT,
    "poisson": POSITIVE, "negbin": POSITIVE, "geometric": POSITIVE,
}  # fmt: skip
PAIRS = [(family, link) for family, links in FAMILIES.items() for link in links]
DISPERSION = {"normal": 0.005, "gamma": 0.1, "igaussian": 0.2, "negbin": 0.3, "betabinomial": 0.1}


def distribution(family, mu, phi, trials):
    """`phi` is the dispersion over the weight."""
    return {
        "normal": lambda: stats.norm(mu, np.sqrt(phi)),
        "gamma": lambda: stats.gamma(1 / phi, scale=mu * phi),
        "igaussian": lambda: stats.invgauss(mu * phi, scale=1 / phi),
        "binomial": lambda: stats.binom(trials, mu),
        "betabinomial": lambda: stats.betabinom(trials, mu / phi, (1 - mu) / phi),
        "poisson": lambda: stats.poisson(mu),
        "negbin": lambda: stats.nbinom(1 / phi, 1 / (1 + mu * phi)),
        "geometric": lambda: stats.nbinom(1 / phi, 1 / (1 + mu * phi)),
    }[family]()


def log_density(family, link, data, eta, phi=1.0):
    """Of each row, along the last axis, without its frequency."""
    y, trials, weight = (data[name].to_numpy() for name in "ynw")
    with np.errstate(all="ignore"):
        frozen = distribution(family, LINKS[link][1](eta), phi / weight, trials)
        values = frozen.logpdf(y) if hasattr(frozen.dist, "pdf") else frozen.logpmf(y)
    return values * weight if family in ("binomial", "poisson") else values


def response(family):
    return "y/n" if "binomial" in family else "y"


def make_data(family, x, seed=1):
    """Means that rise with x in [0, 1] and suit every link, with trials `n`, weights `w` and frequencies `f`."""
    rng, size = np.random.default_rng(seed), len(x)
    data = pd.DataFrame({"x": x, "n": rng.integers(5, 15, size), "w": rng.choice([0.5, 1, 2], size)})
    mu = (0.3 + 0.25 * data.x) * (15 if family in ("poisson", "negbin", "geometric") else 1)
    frozen = distribution(family, mu, DISPERSION.get(family, 1.0) / data.w, data.n)
    return data.assign(y=frozen.rvs(size, random_state=rng), f=rng.integers(1, 3, size))


def printed_prior(text):
    """The prior that a row of a Prior table shows."""
    return eval(text[: text.rindex(")", 0, len(text.removesuffix("(weak default)"))) + 1], vars(priors))
