"""Posterior predictive checks, and the test of proportional hazards."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesreg import ModelError, datasets, families, fit, priors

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


def small_groups(seed):
    noise = np.random.default_rng(seed)
    group = np.arange(100).repeat(3)
    return noise, group, noise.normal(0, 0.6, 100)[group]


@pytest.mark.parametrize("family", ["normal", "poisson", "binomial", "weibull"])
def test_true_mixed_models_pass(family):
    noise, group, effect = small_groups(5)
    eta = 0.2 * X + effect
    y = {
        "normal": eta + noise.normal(size=300),
        "poisson": noise.poisson(np.exp(eta)),
        "binomial": noise.binomial(1, stats.logistic.cdf(eta + effect)),
        "weibull": np.exp(eta) * noise.weibull(1.2, 300),
    }[family]
    data = pd.DataFrame({"x": X, "g": group, "y": y}).sort_values("y")
    left = "Surv(y, 1)" if family == "weibull" else "y"
    assert not extreme(fit(f"{left} ~ x + (1 | g)", data, family=family, bayes=BAYES).check())


@pytest.mark.filterwarnings("ignore:.*has 100 levels")
def test_a_true_model_with_many_shrunk_coefficients_passes():
    noise, group, effect = small_groups(6)
    data = {"g": group, "y": effect + noise.normal(size=300)}
    assert not extreme(fit("y ~ 0 + C(g)", data, bayes=BAYES | dict(coeffprior=priors.Normal(sd=0.6))).check())


def test_wrong_mixed_models_fail():
    noise, group, effect = small_groups(7)

    def check(y):
        return fit("y ~ x + (1 | g)", {"x": X, "g": group, "y": y}, bayes=BAYES).check()

    assert "Calibration" in extreme(check(0.2 * X + X**2 / 2 + 4 * effect + noise.normal(size=300)))
    table = check(4 * effect + np.exp(effect) * noise.normal(size=300))
    assert "Unequal spread" in extreme(table) and table.plot().axes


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


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_a_levels_own_estimate_fits_its_intercept_and_slope_together(family):
    noise = np.random.default_rng(8)
    data = pd.DataFrame({"g": np.append(np.arange(8).repeat(6), 8), "x": np.append(np.tile(np.arange(6.0), 8), 2)})
    eta = 2 + noise.normal(0, 0.3, 9)[data.g] + noise.normal(0, 0.1, 9)[data.g] * data.x
    data["y"] = eta + noise.normal(0, 0.3, 49) if family == "normal" else noise.poisson(np.exp(eta))
    result = fit("y ~ x + (x | g)", data, family=family, bayes=BAYES)
    alone = [fit("y ~ x", data[data.g == g], family=family).tables["ParameterEstimates"] for g in range(8)]
    for effect in ("Intercept", "x"):
        expected = np.array([table.Estimate[effect] for table in alone]) - result.draws[effect].median()
        shown = result.plot("shrinkage", effect=effect).axes[0].collections[0].get_offsets()[:, 0]
        np.testing.assert_allclose(shown[:8], expected, atol=1e-5)
        assert np.ma.is_masked(shown[8])  # One row gives no line.
        if family == "normal":
            shown = result.plot("funnel", effect=effect).axes[0].collections[0].get_offsets()[:, 1]
            np.testing.assert_allclose(shown[:8], expected, atol=1e-5)
