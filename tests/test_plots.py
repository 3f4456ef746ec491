"""What the plots draw, and how their figures behave."""

import gc
import io
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesreg import ModelError, fit, priors, summarize
from bayesreg.datasets import load
from bayesreg.report.plots import kinds, marks, mixing

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED", "error::UserWarning:matplotlib")


@pytest.fixture(scope="module")
def result():
    options = dict(seed=1, nchain=2, nbi=100, nmc=1000, keep_burnin=True, sampling="im")
    own = dict(coeffprior={"lwt": priors.Normal(5, sd=2)}, precisionprior=priors.Gamma(shape=20, rate=1e7))
    return fit("bwt ~ lwt + race", load("birthwt"), bayes=options | own)


def lines(ax):
    return {line.get_label(): line.get_data() for line in ax.lines}


@pytest.mark.parametrize("kind", kinds.STANDARD)
def test_every_kind_draws_awkward_columns_and_names(kind):
    x = np.random.default_rng(1).standard_cauchy(120)
    draws = pd.DataFrame(
        {
            "Chain": np.repeat([1, 2], 60),
            "$_$ a $^": x,
            "same": 1.0,
            "bad": np.where(x > 3, np.inf, np.where(x < -3, np.nan, x)),
            "LogPost": -x,
        }
    )
    summarize(draws).plot(kind).savefig(io.BytesIO(), dpi=30)
    assert summarize(draws.iloc[[0, 60]]).plot(kind).axes


def test_the_trace_has_every_chain_and_the_burn_in(result):
    drawn = lines(result.plot("trace", "lwt").axes[0])
    both = pd.concat([result.burnin, result.outpost]).query("Chain == 2")
    np.testing.assert_array_equal(drawn["Chain 2"], both[["Iteration", "lwt"]].T)
    assert len(result.derive(twice="2 * lwt").plot("trace", ["race", "twice"], by_chain=True).axes) == 6


def test_a_long_trace_keeps_its_extremes():
    values = np.random.default_rng(1).normal(size=1_000_003)
    values[[123_457, -2]] = 50, -50
    shown = marks.outline(values)
    assert len(shown) < 2100 and {123_457, len(values) - 2} <= set(shown)


@pytest.mark.parametrize("exact", [stats.norm(1e9, 3), stats.expon(scale=1e-9), stats.cauchy()])
def test_densities_are_right_at_bounds_and_in_heavy_tails(exact):
    x, height = summarize({"x": exact.rvs(100_000, random_state=1)}).plot("density").axes[0].lines[0].get_data()
    assert np.abs(height - exact.pdf(x)).max() < 0.06 * height.max()


def test_intervals_are_the_tables(result):
    (segment,) = result.plot("intervals", "lwt", alpha=0.2).axes[0].collections[0].get_segments()
    table = summarize(result, alpha=0.2).tables["PostIntervals"]
    assert list(segment[:, 0]) == list(table.loc["lwt", ["Lower", "Upper"]])
    median = lines(result.plot("quantiles", "lwt").axes[0])["Median"][1][-1]
    assert median == result.tables["PostSummaries"].loc["lwt", "P50"]


def test_the_interval_ratio_shows_chains_that_differ():
    chains = np.random.default_rng(1).normal(size=(3, 4000))
    assert np.divide(*mixing.interval_widths(chains))[-1] == pytest.approx(1, abs=0.02)
    assert np.divide(*mixing.interval_widths(chains + np.array([[0], [0], [4]])))[-1] > 2


def test_priors_are_drawn_on_the_printed_scale(result):
    flat, slope, dispersion = result.plot("prior", ["Intercept", "lwt", "Dispersion"]).axes
    assert np.ptp(lines(flat)["Improper prior (shape only)"][1]) == 0
    for ax, exact in ((slope, stats.norm(5, 2)), (dispersion, stats.invgamma(20, scale=1e7))):
        x, height = lines(ax)["Prior"]
        np.testing.assert_allclose(height, exact.pdf(x), rtol=1e-6)


def test_a_conditional_prior_gets_no_curve():
    bayes = dict(seed=1, coeffprior=priors.Normal(var=10, conditional=True))
    ax = fit("y ~ logx1", load("simulated_surgery"), bayes=bayes).plot("prior", "logx1").axes[0]
    assert "Prior" not in lines(ax) and "joint" in ax.get_xlabel()


def test_many_parameters_are_cut_short_with_a_caption():
    many = summarize(pd.DataFrame(np.random.default_rng(1).normal(size=(50, 300))))
    assert "first 60 of 300" in many.plot("intervals").get_suptitle()
    with pytest.raises(ModelError, match="several figures"):
        many.plot("panel", range(300))


@pytest.mark.parametrize(
    "arguments, words",
    [(dict(kind="trase"), "'trace'"), (dict(parameters="lwtt"), "'lwt'"), (dict(kind="bgr", by_chain=True), "by_chain"),
     (dict(kind="trace", alpha=0.1), "alpha"), (dict(alpha=5), "between"), (dict(colour=1), "colour"),
     (dict(kind="pairs", parameters="lwt"), "two"), (dict(parameters=[]), "not 0"), (dict(lags=0), "lags"),
     (dict(kind="prior", parameters="LogPost"), "No prior")],
)  # fmt: skip
def test_bad_arguments(result, arguments, words):
    with pytest.raises(ModelError, match=words):
        result.plot(**arguments)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_pyplot_holds_a_figure_only_once_it_is_shown(result):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    before, figure = pyplot.get_fignums(), weakref.ref(result.plot("density", "lwt"))
    gc.collect()
    assert figure() is None and pyplot.get_fignums() == before
    shown = result.plot("density", "lwt")
    assert shown._repr_png_().startswith(b"\x89PNG")
    shown.show()
    assert pyplot.gcf() is shown
    pyplot.close(shown)
