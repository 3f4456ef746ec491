"""One data set with a response for every family, which depends on `x`, `arm` and `site` in the same way in each."""

import numpy as np
import pandas as pd
from scipy import special

import bayesreg

SHORT = dict(seed=1, nbi=100, nmc=200, progress=False)
SITE_EFFECTS = np.array([-0.5, 0.5, 0.0, 0.3, -0.3, 0.6, -0.6])


def simulated(n=210):
    rng = np.random.default_rng(7)
    row = np.arange(n)
    x, arm, site = rng.normal(size=n) / 2, rng.choice(["a", "b"], n), row % len(SITE_EFFECTS)
    eta = 0.8 * x + 0.3 * (arm == "b") + SITE_EFFECTS[site]
    high, trials = rng.random(n) < 0.4, rng.integers(5, 12, n)
    time, stop = rng.weibull(3, n) * np.exp(-eta / 2), rng.exponential(4, n)
    utility = (2 * eta + rng.gumbel(size=n)).reshape(-1, 3)
    columns = dict(
        x=x, arm=arm, site=site, n=trials, set=row // 3, half=row // 3 % 5 % 2, o=rng.uniform(0, 0.1, n),
        w=rng.uniform(0.5, 2, n), f=np.repeat(rng.integers(1, 4, n // 3), 3), s=rng.uniform(0.5, 1, n),
        real=rng.normal(eta), two=rng.normal(eta + 6 * high), positive=rng.gamma(50, np.exp(eta / 8) / 50),
        zeros=rng.negative_binomial(4, 1 / (1 + np.exp(eta))) * (rng.random(n) < 0.75),
        counts=rng.poisson(np.exp(eta / 2 + 2.5 * high)), binary=(rng.random(n) < special.expit(eta)).astype(int),
        r=rng.binomial(trials, special.expit(eta + rng.normal(size=n) / 2)),
        t=np.minimum(time, stop), dead=(time < stop).astype(int),
        chosen=(utility == utility.max(axis=1, keepdims=True)).ravel().astype(int),
    )  # fmt: skip
    data = pd.DataFrame(columns)
    return data.assign(entry=data.t * rng.uniform(0, 0.5, n), late=1.3 * data.t, tied=np.ceil(20 * data.t) / 20)


DATA = simulated()
NEW = DATA[:6]


def reloaded(result, folder):
    result.save(folder / "fit.bayesreg")
    return bayesreg.load(folder / "fit.bayesreg")
