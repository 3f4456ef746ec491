"""Hellinger distances, shrinkage, cloning, the sensitivity tables and `prob(mcse=)`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayesreg
from bayesreg import ModelError, ModelWarning, datasets, fit, priors, sensitivity
from bayesreg.inference import precision

SEED = dict(seed=1)
MEAN = pd.DataFrame({"y": np.linspace(-0.5, 2.5, 20), "s": 2.0})
"""The MLE is 1, with a variance of 0.2."""


@pytest.mark.parametrize(
    "first, second, methods",
    [
        (stats.norm(0, 1), stats.norm(1, 2), ["kde", "binned", "normal"]),
        (stats.norm(0, 1), stats.norm(0, 300), ["kde", "binned", "normal"]),
        (stats.beta(2, 9), stats.beta(0.7, 3), ["kde", "binned", "beta"]),
        (stats.cauchy(0, 1), stats.norm(1, 1), ["kde", "binned"]),
        (stats.expon(), stats.gamma(3), ["kde", "binned"]),
    ],
)
def test_hellinger_against_the_integral(first, second, methods):
    cuts = np.unique([d.ppf([1e-7, 0.01, 0.5, 0.99, 1 - 1e-4]) for d in (first, second)])
    parts = [
        integrate.quad(lambda x: np.sqrt(first.pdf(x) * second.pdf(x)), *cuts[k : k + 2])[0]
        for k in range(len(cuts) - 1)
    ]
    a, b = first.rvs(50_000, random_state=1), second.rvs(50_000, random_state=2)
    for method in methods:
        assert sensitivity.hellinger(a, b, method) == pytest.approx(np.sqrt(1 - sum(parts)), abs=0.02), method


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(2, 300), st.floats(-6, 6), st.sampled_from(["kde", "binned", "normal"]))
def test_hellinger_is_a_symmetric_distance_without_units(seed, n, log_unit, method):
    rng = np.random.default_rng(seed)
    a, b = rng.standard_t(2, n), rng.normal(1, 3, 50)
    distance = sensitivity.hellinger(a, b, method)
    assert 0 <= distance <= 1 and sensitivity.hellinger(a, a[::-1], method) < 1e-6
    assert sensitivity.hellinger(10**log_unit * b, 10**log_unit * a, method) == pytest.approx(distance, abs=2e-3)


def test_hellinger_at_the_extremes():
    a = np.random.default_rng(0).normal(size=1000)
    assert sensitivity.hellinger(a, a + 100) == pytest.approx(1) == sensitivity.hellinger(a, a + 100, "binned")
    assert sensitivity.hellinger([0] * 50 + [1] * 50, [0] * 90 + [1] * 10, "binned") == pytest.approx(
        np.sqrt(1 - np.sqrt(0.45) - np.sqrt(0.05))
    )
    assert "0.0" in sensitivity.plot_hellinger(a, a).axes[0].get_title()
    for bad, message in [
        ((a, [1, np.nan]), "finite"),
        ((a, a + 1, "beta"), "between 0 and 1"),
        ((a, a, "x"), "method"),
    ]:
        with pytest.raises(ModelError, match=message):
            sensitivity.hellinger(*bad)


def test_shrinkage_is_explained_outside_its_range():
    with pytest.warns(ModelWarning, match="beyond the MLE"):
        assert sensitivity.shrinkage(0, 3, 2) == 1.5
    with pytest.warns(ModelWarning, match="undefined"):
        assert np.isnan(sensitivity.shrinkage(1, 2, 1))
    assert sensitivity.shrinkage(0, pd.Series({"a": 1.0}), 4).to_dict() == {"a": 0.25}


def test_dataclone_gives_each_copy_its_own_groups():
    cloned = sensitivity.dataclone({"g": ["a", "a", "b", None], "y": [1, 2, 3, 4]}, 3, groups="g")
    assert list(cloned.y) == [1, 2, 3, 4] * 3 and cloned.g.nunique() == 6 and cloned.g.isna().sum() == 3


def test_the_table_by_parameter_in_closed_form():
    result = fit("y ~ 1", MEAN, se="s", bayes=dict(seed=1, coeffprior=priors.Normal(-1, var=0.6)))
    table = result.sensitivity()
    row = table.loc["Intercept"]
    assert row.Shrinkage == pytest.approx(0.75, abs=0.01) and row.PriorESS == pytest.approx(4 / 0.6)
    exact = np.sqrt(1 - np.sqrt(2 * np.sqrt(0.6 * 0.15) / 0.75) * np.exp(-(1.5**2) / 4 / 0.75))
    assert row.Hellinger == pytest.approx(exact, abs=0.02)
    assert pytest.approx(1) == row.MLE and row.CloneMean == pytest.approx(1, abs=0.01) and row.Identified
    assert len(table.plot().axes) == 1 and "Shrinkage is 1" in repr(table) and type(table.head()) is pd.DataFrame


def test_a_robust_mixture_is_worth_less_than_its_informative_part():
    prior = priors.Mixture([priors.Normal(0, sd=0.3), priors.Normal(0, sd=2)], [0.8, 0.2])
    x = np.linspace(-15, 15, 30_001)
    density = prior.pdf(x)
    information = np.trapezoid(np.gradient(density, x) ** 2 / density, x)
    size = fit("y ~ 1", MEAN, se="s", bayes=dict(seed=1, coeffprior=prior)).sensitivity(k=False).PriorESS.iloc[0]
    assert size == pytest.approx(4 * information, rel=0.005) and size < 0.8 * 4 / 0.09


@pytest.mark.parametrize(
    ("prior", "size"),
    [
        (priors.Mixture([priors.Beta(11, 32), priors.Beta(1, 1)], [0.8, 0.2]), 28.3),
        (priors.Mixture([priors.Beta(11, 32), priors.Beta(11, 32)]), 43),
        (priors.Beta(0.5, 0.5), 1),
    ],
)
def test_the_effective_sample_size_of_betas(prior, size):
    assert bayesreg.proportion(8, 30, prior).sensitivity(k=False).PriorESS["p"] == pytest.approx(size, abs=0.05)


def test_the_effective_sample_size_of_a_prior_with_bounds():
    def size(name, **options):
        return fit("y ~ 1", MEAN, bayes=dict(seed=1, nmc=2000, **options)).sensitivity(k=False).PriorESS[name]

    informative = priors.Gamma(shape=10, rate=10)
    assert size("Dispersion", precisionprior=informative) == pytest.approx(20, rel=1e-3)  # Twice the shape.
    robust = priors.Mixture([informative, priors.Gamma(shape=1, rate=0.1)], [0.8, 0.2])
    u = np.linspace(-14, 6, 20_001)
    density = robust.pdf(np.exp(u)) * np.exp(u)
    exact = 2 * np.trapezoid(np.gradient(density, u) ** 2 / density, u)
    assert size("Dispersion", precisionprior=robust) == pytest.approx(exact, rel=1e-3)


def test_refits_give_each_priors_probability_and_leave_the_fit_alone():
    result = fit("y ~ 1", MEAN, se="s", bayes=SEED).derive(twice="2 * Intercept")
    sds = {"tight": 0.2, "loose": 1.0}
    changes = {name: dict(cprior=priors.Normal(sd=sd)) for name, sd in sds.items()}
    table = result.sensitivity({"own": {}} | changes, prob="twice > 0")
    for name, sd in sds.items():
        exact = stats.norm.cdf(5 / np.sqrt(5 + sd**-2))
        assert table.Prob[name] == pytest.approx(exact, abs=4.5 * table.MCSE[name])
    assert (
        table["Hellinger(twice)"]["own"] == 0 < table["Hellinger(twice)"]["loose"] < table["Hellinger(twice)"]["tight"]
    )
    with pytest.warns(ModelWarning, match="Under the prior 'short': NOT CONVERGED"):
        result.sensitivity({"short": dict(sampling="rwm", nmc=300)})
    assert not result.notes and not result.model.notes
    with pytest.raises(ModelError, match="Under the prior 'odd'"):
        result.sensitivity({"odd": dict(coeffprior={"z": priors.Normal(sd=1)})})
    with pytest.raises(ModelError, match="goes with priors"):
        result.sensitivity(prob="twice > 0")


@pytest.mark.parametrize(
    "formula, family",
    [
        ("status ~ poly(karno, 2)", "binomial"),
        ("Surv(time, status) ~ scale(karno)", bayesreg.families.Cox(ties="efron")),
    ],
)
def test_cloning_shows_the_mle_and_its_variance(formula, family):
    result = fit(
        formula, datasets.load("veteran"), family=family, bayes=dict(seed=1, nmc=4000, coeffprior=priors.Normal(sd=9))
    )
    last, ml = result.clone([60]).xs(60, level="k"), result.tables["ParameterEstimates"]
    assert (abs(last.Mean - ml.Estimate) < 0.05 * ml.StdErr).all() and last.Identified.all()
    np.testing.assert_allclose(last.ScaledVariance, ml.StdErr**2, rtol=0.15)


def test_each_clone_has_its_own_groups():
    data = pd.DataFrame({"y": [28, 8, -3, 7, -1, 1, 18, 12], "s": [15, 10, 16, 11, 9, 11, 10, 18], "g": range(8)})
    means = fit("y ~ 1 + (1 | g)", data, se="s", bayes=dict(seed=1, nmc=3000)).clone([8, 64]).Mean
    assert means["sd(g)", 64] < 1 < means["sd(g)", 8] < means["sd(g)", 1]  # The MLE is 0; shared groups would give 13.
    assert means["Intercept", 64] == pytest.approx(7.686, abs=0.1)


def test_cloning_flags_what_the_data_do_not_identify():
    def loglike(a, b, c):
        return -10 * (a + b - 1) ** 2 - 10 * (c - 2) ** 2

    with pytest.warns(ModelWarning, match="do not identify a, b"):
        result = bayesreg.mcmc(
            loglike, dict.fromkeys("abc", priors.Normal(sd=1)), dict(seed=1, nmc=3000), vectorized=True
        )
    with pytest.warns(ModelWarning, match="do not identify a, b, or"):
        table = result.clone()
    assert table.Identified.groupby("Parameter").all().to_dict() == {"a": False, "b": False, "c": True}
    assert table.Mean["c", 100] == pytest.approx(2, abs=0.005) and len(table.plot().axes) == 3
    other = result.sensitivity({"tight": dict(priors={"c": priors.Normal(var=0.05)})}, parameters="c")
    assert other["Mean(c)"]["tight"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("options", [{}, dict(sampling="rwm", thin=3, nchain=2)])
def test_prob_samples_on_to_the_precision_asked_for(options):
    result = fit("y ~ 1", MEAN, se="s", bayes=SEED | options).derive(shifted="Intercept - 0.8")
    before = result.outpost
    p = result.prob("shifted > 0", mcse=0.001)
    assert 0.0008 < p.mcse <= 0.001 and p == pytest.approx(stats.norm.cdf(np.sqrt(0.2)), abs=4.5 * p.mcse)
    assert p == result.prob("shifted > 0", mcse=0.001) and result.outpost.equals(before)
    assert result.prob("Intercept > 9", mcse=5e-5).mcse <= 5e-5


def test_prob_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(precision, "MOST_DRAWS", 50_000)
    with pytest.warns(ModelWarning, match="cap of 50,000"):
        p = fit("y ~ 1", MEAN, se="s", bayes=SEED).prob("Intercept > 1", mcse=1e-9)
    assert p.mcse == pytest.approx(0.5 / np.sqrt(50_000), rel=0.01)


def test_the_tables_for_a_proportion():
    result = bayesreg.proportion(22, 100, priors.Beta(2, 18), bayes=SEED)
    row = result.sensitivity().loc["p"]
    assert row.PriorESS == pytest.approx(20) and row.Shrinkage == pytest.approx(5 / 6, abs=0.015)
    table = result.sensitivity({"flat": dict(prior="uniform")}, prob="p > 0.2")
    assert table.Prob["flat"] == pytest.approx(stats.beta(23, 79).sf(0.2), abs=4.5 * table.MCSE["flat"])
    assert bayesreg.proportion(3, 10, priors.Discrete([0.1, 0.3]), bayes=SEED).sensitivity().Hellinger["p"] > 0.1
