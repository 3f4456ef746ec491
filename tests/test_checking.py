"""Posterior predictive checks, and the test of proportional hazards."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesreg import ModelError, datasets, families, fit

BAYES = dict(seed=1, nmc=1000, nbi=200, nchain=2)
rng = np.random.default_rng(4)
X = rng.normal(size=300)


def extreme(table):
    return set(table.index[(table.p < 0.005) | (table.p > 0.995)])


def test_a_p_value_in_closed_form():
    data = pd.DataFrame({"y": [0, 1], "f": [14, 6]})
    table = fit("y ~ 1", data, family="binomial", freq="f", bayes=dict(seed=1)).check(
        {"First ten": lambda y: y[-10:].sum()}
    )
    exact = stats.betabinom(10, 6, 14)
    assert table.Observed["First ten"] == 6
    assert table.p["First ten"] == pytest.approx(exact.sf(6) + exact.pmf(6) / 2, abs=0.02)


def test_each_misfit_shows_in_its_own_statistic():
    noise = np.random.default_rng(1)

    def check(y, family="normal"):
        return fit("y ~ x", {"x": X, "y": y}, family=family, bayes=BAYES).check()

    p = np.array([check(X + noise.normal(size=300)).p for _ in range(12)])
    assert np.mean((p < 0.025) | (p > 0.975)) <= 0.05  # Under the true model they are no more extreme than uniform.
    assert "Calibration" in extreme(check(X + X**2 / 2 + noise.normal(size=300)))
    assert "Unequal spread" in extreme(check(2 * X + np.exp(X / 2) * noise.normal(size=300)))
    counts = noise.negative_binomial(1, 1 / (1 + np.exp(1 + X / 2)))
    table = check(counts, "poisson")
    assert {"Dispersion", "Zeros"} <= extreme(table) and "does not reproduce" in table.attrs["note"]
    assert len(table.plot().axes) == len(table) + 2


@pytest.mark.parametrize("left", ["Surv(stop, event)", "Surv(start, stop, event)", "Interval(lower, upper)"])
def test_censored_times(left):
    noise = np.random.default_rng(2)
    time, limit = np.exp(X / 2) * noise.weibull(2.5, 300), noise.uniform(0.5, 3, 300)
    data = pd.DataFrame(
        {"x": X, "stop": np.minimum(time, limit), "event": time < limit, "start": noise.uniform(0, 0.5, 300)}
    )
    data = data.assign(lower=np.where(time < 0.25, np.nan, np.floor(4 * time) / 4), upper=np.ceil(4 * time) / 4)
    data = data[data.stop > data.start] if "start" in left else data
    shaped, constant = (families.Piecewise(8), families.Piecewise(1)) if "start" in left else ("weibull", "exponential")
    assert not extreme(fit(f"{left} ~ x", data, family=shaped, bayes=BAYES).check())
    wrong = fit(f"{left} ~ x", data, family=constant, bayes=BAYES).check()
    assert "Distribution" in extreme(wrong) and wrong.plot().axes


def test_proportional_hazards_against_r():
    # cox.zph(coxph(Surv(time, status) ~ trt + celltype + karno, veteran))
    data = datasets.load("veteran")
    result = fit("Surv(time, status) ~ trt + celltype + karno", data, family=families.Cox(ties="efron"), bayes=BAYES)
    table = result.check()
    np.testing.assert_allclose(table.ChiSq, [0.2063074, 14.53171, 12.81333, 22.85969], rtol=1e-5)
    assert list(table.DF) == [1, 3, 1, 5] and "celltype, karno" in table.attrs["note"]
    assert table.residuals.shape == (128, 5) and np.abs(table.residuals.sum()).max() < 1e-4
    assert len(result.plot("check").axes) == 5
    with pytest.raises(ModelError, match="replicates no data"):
        result.check({"Mean": np.mean})
