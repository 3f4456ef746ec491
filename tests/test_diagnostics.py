"""Convergence diagnostics against R's coda 0.19-4, and on awkward draws.

In the R calls, `a` and `b` are the arrays `A` and `B` as data frames with a column per chain, and
`L = function(x) mcmc.list(lapply(x, mcmc))`.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from scipy.signal import lfilter

from bayesreg import ModelWarning, fit, summarize
from bayesreg.datasets import load
from bayesreg.model.random import mixing
from bayesreg.posterior import convergence, diagnostics
from bayesreg.targets.grouped.factors import GroupingFactor

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")

A = lfilter([1], [1, -0.8], np.random.RandomState(1).standard_normal((3, 5000)))
B = A[:, :200] * [[1], [1.5], [0.7]] + [[0], [1], [2]]


def frame(chains):
    return pd.DataFrame({"Chain": np.repeat(np.arange(len(chains)), chains.shape[1]), "x": chains.ravel()})


def row(chains, table, checks="all"):
    return summarize(frame(chains), diagnostics=checks).tables[table].loc["x"]


def test_gelman_rubin_matches_coda():
    # gelman.diag(L(a), autoburnin = FALSE), the same of b, and gelman.diag(L(b[1:2]), 0.9, autoburnin = FALSE)
    assert list(row(A, "Gelman")) == pytest.approx([1.001090693, 1.00423719])
    assert list(row(B, "Gelman")) == pytest.approx([1.283165558, 2.126061256])
    assert list(row(B[:2], "Gelman", {"gelman": {"alpha": 0.1}})) == pytest.approx([1.144026849, 1.18249198])


@pytest.mark.parametrize(
    "chain, usual, median", [(0, (12, 17562), (10, 8984)), (1, (12, 14546), (12, 10767)), (2, (16, 16874), (12, 10737))]
)
def test_raftery_lewis_matches_coda(chain, usual, median):
    # raftery.diag(mcmc(a)) and raftery.diag(mcmc(a), 0.5, 0.02, 0.9, 0.01)
    assert list(row(A[[chain]], "Raftery")) == [*usual, 3746, usual[1] / 3746]
    options = {"raftery": {"q": 0.5, "r": 0.02, "s": 0.9, "epsilon": 0.01}}
    assert list(row(A[[chain]], "Raftery", options))[:3] == [*median, 1691]


def test_spectrum_geweke_and_autocorrelations_match_coda():
    # x = a[, 1]; S = function(v) spectrum0(v)$spec; S(x); autocorr(mcmc(x), c(1, 5))
    assert diagnostics.spectrum_at_zero(A[0]) == pytest.approx(26.4307, rel=1e-4)
    assert list(row(A[:1], "AutoCorr"))[:2] == pytest.approx([0.8008588199, 0.3384379990])
    # u = x[1:500]; v = x[2501:5000]; (mean(u) - mean(v)) / sqrt(S(u) / 500 + S(v) / 2500)
    assert row(A[:1], "Geweke")["z"] == pytest.approx(0.758071, rel=1e-4)


def test_heidelberger_welch_matches_coda():
    # sum(cumsum(x - mean(x))^2) / 5000^2 / S(v); then heidel.diag, with spectrum0 in place of spectrum0.ar
    steady = row(A[:1] + 5, "Heidelberger")
    assert steady["Statistic"] == pytest.approx(0.0893000, rel=1e-3)
    assert list(steady[["Discarded", "Mean", "HalfWidth"]]) == pytest.approx([0, 5.117808, 0.142503], rel=1e-4)
    late = row(A[:1] + 5 + 3 * (np.arange(5000) < 900), "Heidelberger")
    assert list(late[["Discarded", "Mean", "HalfWidth"]]) == pytest.approx([1000, 5.098217, 0.162756], rel=1e-4)
    assert late["Stationary"] and late["Precise"] and not row(A[:1], "Heidelberger")["Precise"]


def test_cramer_von_mises_tail():
    # 1 - coda:::pcramer(c(0.02, 0.1, 0.46136, 1)). Its four terms are too few further out, where it rises again.
    tails = [diagnostics.cramer_von_mises_tail(q) for q in (0.02, 0.1, 0.46136, 1, 3, 50, 1e6)]
    assert tails[:4] == pytest.approx([0.9969993857, 0.5848734384, 0.0500003831, 0.0024604522])
    assert max(tails[4:]) < 1e-6


def test_opposite_transients_do_not_cancel():
    chains = A[:2] + np.array([[4], [-4]]) * (np.arange(5000) < 400)
    assert row(chains, "Geweke")["p"] < 1e-4 and row(chains, "Heidelberger")["Discarded"] == 500


def test_a_failed_test_of_stationarity_leaves_no_half_width():
    options = {"heidelberger": {"salpha": 0.999}}
    failed = row(A[:1], "Heidelberger", options)
    assert not failed["Stationary"] and failed[["Discarded", "HalfWidth", "Precise"]].isna().all()


def test_p_values_allow_for_several_chains():
    """Uncorrected, the worst of six chains would fall under 0.1 about half the time."""
    runs = np.random.default_rng(1).normal(size=(150, 6, 2000))
    assert np.mean([diagnostics.geweke(run, 0.1, 0.5)[1] < 0.1 for run in runs]) < 0.1 + 4 * 0.025


def test_monte_carlo_error_of_an_autoregression():
    result = row(A, "MCError")
    assert result["MCSE"] == pytest.approx(np.sqrt(25 / A.size), rel=0.15)
    assert result["MCSE"] == pytest.approx(result["StdDev"] * result["Ratio"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-60, 60), st.floats(-1e4, 1e4))
def test_diagnostics_do_not_depend_on_units(power, shift):
    base, moved = (summarize(frame(x[:2, :2000]), diagnostics="all").tables for x in (A, (A + shift) * 10**power))
    for name in ("Gelman", "Geweke", "Raftery", "ESS", "AutoCorr"):
        pd.testing.assert_frame_equal(base[name], moved[name], rtol=1e-5)
    assert moved["Heidelberger"]["p"].item() == pytest.approx(base["Heidelberger"]["p"].item(), rel=1e-5)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 16, 17, 90, 4000])
def test_awkward_columns_give_missing_values_and_fail(count, n):
    draws = frame(A[:count, :n])
    spoilt = draws.index == 0
    draws = draws.assign(
        same=0.1, gap=draws["x"].mask(spoilt), huge=draws["x"].mask(spoilt, np.inf), stuck=draws["Chain"] * 1.0,
        flip=draws.index % 2, once=spoilt, rising=draws.index * 1.0,
    )  # fmt: skip
    with pytest.warns(ModelWarning, match="NOT CONVERGED"):
        result = summarize(draws, diagnostics="all", statistics="all")
    assert not result.converged and "nan" not in str(result) and "<NA>" not in str(result)
    for name in ("Gelman", "Geweke", "Heidelberger", "ESS", "AutoCorr", "Convergence", "Corr"):
        assert result.tables[name].loc[["same", "gap", "huge"]].isna().all(axis=None), name
    summaries = result.tables["PostSummaries"]
    assert summaries.loc["same", "Mean"] == 0.1 and not summaries.loc["same", "StdDev"] > 0
    assert summaries.loc[["gap", "huge"], "Mean"].isna().all()


def test_tables_say_what_they_lack():
    tables = summarize(frame(A[:1, :1000]), diagnostics="all").tables
    assert tables["Gelman"].isna().all(axis=None) and "two chains" in tables["Gelman"].attrs["note"]
    assert tables["Raftery"]["Total"].isna().all() and "3,746" in tables["Raftery"].attrs["note"]


def test_asking_for_gelman_runs_three_chains():
    result = fit("y ~ logx1", load("simulated_surgery"), bayes=dict(seed=1, nmc=1000, diagnostics="gelman"))
    assert result.outpost["Chain"].max() == 3 and (result.tables["Gelman"]["Bound"] < 1.02).all()


@pytest.mark.parametrize("fault", ["shift", "scale", "drift", "sticky"])
def test_the_quick_check_passes_nothing_that_the_exact_one_fails(fault):
    rng, failed = np.random.default_rng(2), 0
    for size in np.linspace(0, 1, 25):
        x = rng.normal(size=(2, 3000))
        x[0] = {
            "shift": x[0] + 0.6 * size, "scale": x[0] * (1 + size), "drift": x[0] + np.linspace(-size, size, 3000),
            "sticky": np.where(np.arange(3000) < 500 * size, 2.5, x[0]),
        }[fault]  # fmt: skip
        if convergence.complaints(convergence.table({"x": x}), 0):
            failed += 1
            assert not convergence.plainly_converged({"x": x})
    assert failed > 5


def test_a_long_slow_chain_is_not_plainly_converged():
    chains = lfilter([1], [1, -0.9985], np.random.default_rng(0).normal(size=(15, 400_000)))
    assert not any(convergence.plainly_converged({"x": chain[None]}) for chain in chains)


@pytest.mark.parametrize("ess, stuck, passes", [(700, False, True), (300, False, False), (700, True, False)])
def test_thousands_of_effects_fail_only_for_a_reason(ess, stuck, passes):
    time = 2000 / ess
    noise = np.random.default_rng(0).normal(size=(4, 550, 3000))
    chains = signal.lfilter([1], [1, (1 - time) / (1 + time)], noise, axis=1)[:, 50:]
    chains[0, :, 7] += stuck
    factor = GroupingFactor(
        "g", list(range(3000)), ["Intercept"], np.arange(3000), np.ones((3000, 1)), np.zeros((1, 1)), 0, 0
    )
    assert (not mixing.complaints([factor], chains)) == passes


@pytest.mark.parametrize("shape", [(2, 400), (3, 401), (4, 9)])
def test_rank_measures_are_those_of_arviz_with_ties_and_odd_lengths(shape):
    from arviz_stats.base import array_stats

    from bayesreg.posterior.convergence import measures

    chains = np.random.default_rng(1).normal(size=shape).cumsum(axis=1).round()
    expected = array_stats.rhat(chains), array_stats.ess(chains, method="bulk")
    np.testing.assert_allclose(measures(chains)[:2], expected, rtol=1e-10)
