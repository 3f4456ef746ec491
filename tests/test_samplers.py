"""Every sampler against exact posteriors, in Monte Carlo errors, with a wrong target that must fail."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import agrees, assert_agrees, errors_off, quadrature, value

from bayesreg import ModelError, ModelWarning, datasets, fit, priors

GENERAL = ["gamerman", "ars", "im", "rwm", "hmc"]
LINE = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 6, 9, 7, 8, 12, 9, 13], "k": np.arange(12.0)})
TIGHT = np.array([9.0, 9.4, 9.1, 9.6, 8.9, 9.3, 9.5, 9.2])


def cells(counts, **bayes):
    """Under a flat prior each cell's rate is gamma, so its coefficient is the log of one."""
    data = pd.DataFrame({"y": counts, "g": [f"c{k:03}" for k in range(len(counts))]})
    return fit("y ~ 0 + g", data, family="poisson", bayes=dict(seed=1) | bayes)


def log_gamma(shape):
    return special.digamma(shape), np.sqrt(special.polygamma(1, shape))


def logistic(n, p):
    rng = np.random.default_rng(n + p)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    data = pd.DataFrame(x).add_prefix("x")
    return "y ~ " + " + ".join(data), data.assign(y=rng.random(n) < special.expit(x.sum(axis=1) / p))


@pytest.mark.parametrize("sampling", GENERAL)
def test_a_skewed_posterior_and_a_wrong_target(sampling):
    draws = cells([2, 9], sampling=sampling, nmc=60_000).outpost
    assert_agrees(draws["g[c000]"], *log_gamma(2))
    assert_agrees(draws["g[c001]"], *log_gamma(9))
    tilted = cells([2, 9], sampling=sampling, nmc=60_000, coeffprior=priors.Normal(sd=2)).outpost
    assert not agrees(tilted["g[c001]"], *log_gamma(9))


@pytest.mark.parametrize("sampling", ["conjugate", *GENERAL])
def test_the_linear_model_is_student_t(sampling):
    draws = fit("y ~ k", LINE, bayes=dict(seed=2, sampling=sampling, nmc=60_000)).outpost
    line = stats.linregress(LINE.k, LINE.y)
    rss = ((LINE.y - line.intercept - line.slope * LINE.k) ** 2).sum()
    assert_agrees(draws["k"], line.slope, line.stderr * np.sqrt(10 / 8))
    assert_agrees(1 / draws["Dispersion"], 10 / rss, np.sqrt(20) / rss)
    assert not agrees(1 / draws["Dispersion"], 11 / rss, np.sqrt(22) / rss)


@pytest.mark.parametrize("sampling", ["conjugate", *GENERAL])
def test_loglike_and_logpost_belong_to_their_draws(sampling):
    bayes = dict(
        seed=1, sampling=sampling, coeffprior=priors.Normal(1, sd=3), precisionprior=priors.Gamma(shape=2, rate=3)
    )
    draws = fit("y ~ k", LINE, bayes=bayes | dict(thin=7, nmc=20_000)).outpost
    a, b, phi = (draws[[name]].to_numpy() for name in ("Intercept", "k", "Dispersion"))
    loglike = stats.norm.logpdf(LINE.y.to_numpy(), a + b * LINE.k.to_numpy(), np.sqrt(phi)).sum(axis=1)
    prior = stats.norm.logpdf(a, 1, 3) + stats.norm.logpdf(b, 1, 3) + stats.invgamma.logpdf(phi, 2, scale=3)
    np.testing.assert_allclose(draws["LogLike"], loglike, rtol=1e-9)
    np.testing.assert_allclose(draws["LogPost"], loglike + prior[:, 0], rtol=1e-9)


@pytest.mark.parametrize("sampling", [None, "im", "ars"])
def test_the_far_tail_is_reached_under_every_seed(sampling):
    """One event in one of eight cells: a proposal that is nearly normal leaves this tail empty, with a good ESS."""
    runs = [
        cells([1, 20, 25, 30, 35, 40, 45, 50], seed=seed, sampling=sampling).outpost["g[c000]"] for seed in range(12)
    ]
    for share in (0.01, 0.001):
        inside = np.array(runs) < np.log(-np.log1p(-share))
        assert errors_off(inside.ravel(), share) < 4.5
    assert (np.array(runs) < np.log(-np.log1p(-0.01))).mean(axis=1).min() > 0.004


@pytest.mark.parametrize("counts", [[1] * 12, [1, 2, 3] * 10, [1, 40] * 30])
def test_the_default_copes_with_many_heavy_tails(counts):
    result = cells(counts)
    assert result.converged
    for k in range(3):
        assert_agrees(result.outpost[f"g[c00{k}]"], *log_gamma(counts[k]))
    ones = result.outpost[[f"g[c{k:03}]" for k, count in enumerate(counts) if count == 1]]
    assert errors_off((ones < np.log(-np.log1p(-0.01))).mean(axis=1), 0.01) < 4.5


@pytest.mark.parametrize("sampling", [None, *GENERAL])
@pytest.mark.parametrize(
    "prior, density",
    [
        (
            priors.Mixture([priors.Normal(sd=0.1), priors.Normal(sd=10)], weights=[0.999, 0.001]),
            lambda x: np.log(0.999 * stats.norm.pdf(x, 0, 0.1) + 0.001 * stats.norm.pdf(x, 0, 10)),
        ),
        (priors.Cauchy(scale=0.005), lambda x: stats.cauchy.logpdf(x, 0, 0.005)),
    ],
)
def test_both_modes_are_found(sampling, prior, density):
    data = pd.DataFrame({"y": [4.3], "s": [1.0]})
    # The spike is narrower than HMC's finest step, and it says so. Its independence steps keep the draws right.
    stiff = sampling == "hmc" and isinstance(prior, priors.Cauchy)
    with pytest.warns(ModelWarning, match="diverged") if stiff else contextlib.nullcontext():
        draws = fit("y ~ 1", data, se="s", bayes=dict(seed=3, coeffprior=prior, sampling=sampling, nmc=40_000)).outpost
    (exact,) = quadrature(lambda x: density(x) + stats.norm.logpdf(4.3, x), np.linspace(-6, 12, 200_001))
    assert_agrees(draws["Intercept"], *exact)


@pytest.mark.parametrize(
    "y, prior",
    [
        (TIGHT, priors.Mixture([priors.Normal(sd=1.0), priors.Normal(sd=1.3)])),
        (TIGHT, priors.StudentT(df=100, scale=1)),
        (TIGHT[:4] + 100, priors.StudentT(df=4, scale=1)),
    ],
)
def test_a_large_dispersion_can_explain_a_conflict_away(y, prior):
    result = fit("y ~ 1", {"y": y}, bayes=dict(seed=1, coeffprior=prior, nmc=40_000))

    def density(mean):
        return np.log(prior.pdf(mean)) - len(y) / 2 * np.log(y.var() + (mean - y.mean()) ** 2)

    assert_agrees(result.outpost["Intercept"], *quadrature(density, np.linspace(-60, 170, 100_001))[0])


def test_a_conflict_is_found_beside_a_mixture():
    spike, beside = priors.Cauchy(scale=1e-5), priors.Mixture([priors.Normal(sd=1), priors.Normal(sd=3)])
    data = {"y": [5.5, 1.0], "s": [1.0, 1.0], "g": ["a", "b"]}
    result = fit("y ~ 0 + g", data, se="s", bayes=dict(seed=1, coeffprior={"g[a]": spike, "g[b]": beside}))
    x = 1e-5 * np.sinh(np.linspace(-15, 15, 60_001))
    mass = spike.pdf(x) * stats.norm.pdf(5.5, x) * np.gradient(x)
    assert errors_off(result.outpost["g[a]"] < 1, mass[x < 1].sum() / mass.sum()) < 4.5


def test_conjugate_draws_with_no_residual():
    y = np.array([1.0, 3, 2, 5, 4, 1, 2, 3])
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=2), dispersionprior="uniform")
    draws = fit("y ~ 0 + g", {"y": y, "g": list("abcdefgh")}, bayes=bayes).outpost
    (exact,) = quadrature(
        lambda t: t - 4 * np.log(4 + np.exp(t)) - y @ y / 2 / (4 + np.exp(t)), np.linspace(-25, 15, 4001)
    )
    assert_agrees(np.log(draws["Dispersion"]), *exact)


def test_conjugate_draws_where_one_prior_pins_and_another_is_flat():
    prior = priors.Normal([0, 1, 0.3], sd=[1e100, 0.1, 1e-30])
    draws = fit("y ~ k + w", LINE.assign(w=np.sin(LINE.k)), bayes=dict(seed=1, coeffprior=prior)).outpost
    rest, k = (LINE.y - 0.3 * np.sin(LINE.k)).to_numpy(), LINE.k.to_numpy()
    (exact,) = quadrature(
        lambda b: stats.norm.logpdf(b, 1, 0.1) - 5.5 * np.log((rest - b[:, None] * k).var(axis=1)),
        np.linspace(0, 2, 2001),
    )
    assert_agrees(draws["k"], *exact)
    np.testing.assert_allclose(draws["w"], 0.3, atol=1e-12)


@pytest.mark.filterwarnings("ignore:The prior for Dispersion looks")
def test_conjugate_draws_that_would_overflow_are_refused():
    with pytest.raises(ModelError, match="Too few rows"):
        fit("y ~ k", LINE[:2], bayes=dict(precisionprior=priors.Gamma(shape=0.01, rate=0.01)))


def test_conjugate_draws_cover_both_sides_of_a_conflict():
    y = TIGHT
    result = fit("y ~ 1", {"y": y}, bayes=dict(seed=1, coeffprior=priors.Normal(sd=1.3)))

    def density(mean):
        return stats.norm.logpdf(mean, 0, 1.3) - 4 * np.log(y.var() + (mean - y.mean()) ** 2)

    assert value(result, "ModelInfo", "Sampling Algorithm") == "Conjugate"
    assert 0.1 < result.prob("Intercept > 8") < 0.9
    assert_agrees(result.outpost["Intercept"], *quadrature(density, np.linspace(-8, 14, 50_001))[0])


@pytest.mark.parametrize(
    "shape, name",
    [((300, 5), "Gamerman"), ((1500, 5), "Independent Metropolis"), ((400, 40), "Independent Metropolis")],
)
def test_the_default_follows_the_size(shape, name):
    result = fit(*logistic(*shape), family="binomial", bayes=dict(seed=1))
    assert value(result, "ModelInfo", "Sampling Algorithm").startswith(name)
    assert result.tables["Convergence"][["BulkESS", "TailESS"]].min(axis=None) > 2000


@pytest.mark.parametrize("sampling, family", [("conjugate", "poisson"), ("gamerman", "cox")])
def test_a_sampler_that_does_not_apply_is_refused(sampling, family):
    formula = "Surv(time, status) ~ karno" if family == "cox" else "status ~ karno"
    with pytest.raises(ModelError, match=sampling):
        fit(formula, datasets.load("veteran"), family=family, bayes=dict(sampling=sampling))


@pytest.mark.parametrize("prior", ["uniform", "jeffreys"])
def test_a_large_factor_kept_sparse_is_exact(prior):
    counts = [20 + k for k in range(30)]
    data = pd.DataFrame({"y": counts, "g": [f"c{k:02}" for k in range(30)]})
    extra = 0.5 * (prior == "jeffreys")
    (first, first_sd), (last, last_sd) = log_gamma(20 + extra), log_gamma(49 + extra)
    for sampling in ("im", "hmc"):
        result = fit("y ~ g", data, family="poisson", bayes=dict(seed=1, coeffprior=prior, sampling=sampling))
        assert len(result.model.fixed.columns.direct) == 29
        assert_agrees(result.outpost["Intercept"], first, first_sd)
        assert_agrees(result.outpost["g[T.c29]"], last - first, np.hypot(first_sd, last_sd))


@pytest.mark.parametrize("options", [{}, {"nchain": 2}, {"nchain": 2, "sampling": "hmc", "nmc": 2000}])
def test_draws_do_not_depend_on_the_threads(options, monkeypatch):
    def draws(threads):
        monkeypatch.setenv("BAYESREG_THREADS", threads)
        return fit(*logistic(3000, 12), family="binomial", bayes=dict(seed=5, **options)).outpost

    pd.testing.assert_frame_equal(draws("1"), draws("2"), check_exact=True)
