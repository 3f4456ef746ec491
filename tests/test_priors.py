"""Every form of prior against a closed form or quadrature, and the tables that show it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from glm_cases import printed_prior
from scipy import integrate, special, stats
from support import assert_agrees, quadrature

from bayesreg import ModelError, ModelWarning, fit
from bayesreg import priors as P
from bayesreg.priors.density import add_prior_gradient
from bayesreg.priors.joint import JointPrior, Parameter, positive_prior

pytestmark = pytest.mark.filterwarnings("error::bayesreg.ModelWarning")
RNG = np.random.default_rng(3)
LINE = pd.DataFrame({"x": np.linspace(0, 2, 14), "g": list("ab") * 7})
LINE["y"] = 1 + LINE.x + RNG.normal(size=14)
NAMES, X, N = ["Intercept", "x"], np.column_stack([np.ones(14), LINE.x]), 14
ESTIMATE, (RSS,) = np.linalg.lstsq(X, LINE.y)[:2]
COV = pd.DataFrame([[0.5, -0.2], [-0.2, 0.25]], NAMES, NAMES)
MEAN = pd.Series([0.5, 1.5], NAMES)


def normal(mean, cov, conditional=False):
    def log_density(a, b, phi):
        scale, frozen = phi if conditional else 1.0, stats.multivariate_normal(mean, cov)
        points = np.stack(np.broadcast_arrays(a, b), axis=-1)
        quadratic = frozen.logpdf(points).reshape(points.shape[:-1]) - frozen.logpdf(mean)
        return quadratic / scale - np.log(scale) + frozen.logpdf(mean)

    return log_density


def frame(kinds, rows, **more):
    return pd.DataFrame(rows, columns=["INTERCEPT", "X"]).assign(_type_=kinds, **more)


def of_phi(frozen, power=1.0):
    """The density of phi when phi to this power has the distribution."""
    return lambda a, b, phi: frozen.logpdf(phi**power) + np.log(abs(power)) + (power - 1) * np.log(phi)


COEFFICIENT_PRIORS = {
    "uniform": ("uniform", lambda a, b, phi: 0),
    "jeffreys": ("jeffreys", lambda a, b, phi: 0),
    "conditional jeffreys": (P.Jeffreys(conditional=True), lambda a, b, phi: -np.log(phi)),
    "one normal for all": (P.Normal(0.5, var=0.3), normal([0.5, 0.5], 0.3)),
    "precisions in order": (P.Normal([0, 1], precision=[2, 8]), normal([0, 1], [1 / 2, 1 / 8])),
    "by name": ({"x": P.Normal(2, sd=0.4)}, lambda a, b, phi: stats.norm(2, 0.4).logpdf(b)),
    "labelled": (P.Normal({"x": 2}, sd=0.4), lambda a, b, phi: stats.norm(2, 0.4).logpdf(b)),
    "covariance": (P.Normal(MEAN, cov=COV.iloc[::-1]), normal(MEAN, COV)),
    "conditional": (P.Normal(1, sd=0.5, conditional=True), normal([1, 1], 0.25, True)),
    "conditional covariance": (P.Normal(MEAN, cov=COV, conditional=True), normal(MEAN, COV, True)),
    "relvar": (P.Normal(relvar=3), normal([0, 0], 3 * RSS / N * np.diag(np.linalg.inv(X.T @ X)))),
    "frame of variances": (frame(["var", "Mean"], [[1, 0.2], [0, 2]]), normal([0, 2], [1, 0.2])),
    "frame of precisions": (pl.from_pandas(frame(["MEAN", "PRECISION"], [[0, 2], [1, 5]])), normal([0, 2], [1, 0.2])),
    "frame of covariances": (
        frame(["COV", "MEAN", "COV"], [COV.values[1], MEAN.values, COV.values[0]], _name_=["x ", None, "intercept"]),
        normal(MEAN, COV),
    ),
    "zellner": (P.Zellner(g=0.2), normal([0, 0], np.linalg.inv(0.2 * X.T @ X))),
    "student": ({"x": P.StudentT(df=4, mean=2, scale=0.3)}, lambda a, b, phi: stats.t(4, 2, 0.3).logpdf(b)),
    "cauchy": (P.Cauchy(scale=0.5), lambda a, b, phi: stats.cauchy(0, 0.5).logpdf(a) + stats.cauchy(0, 0.5).logpdf(b)),
    "uniform bounds": ({"x": P.Uniform(0, 1)}, lambda a, b, phi: stats.uniform.logpdf(b)),
    "normal bound": (
        {"x": P.Normal(sd=1, lower=1)},
        lambda a, b, phi: stats.truncnorm(1, np.inf).logpdf(b),
    ),
    "mixture": (
        {"x": P.Mixture([P.Normal(2, sd=0.2), P.Normal(sd=2)], weights=[4, 1])},
        lambda a, b, phi: np.log(0.8 * stats.norm(2, 0.2).pdf(b) + 0.2 * stats.norm(0, 2).pdf(b)),
    ),
}
DISPERSION_PRIORS = [
    ("dispersionprior", P.InverseGamma(shape=3, scale=1), of_phi(stats.invgamma(3))),
    ("dispersionprior", P.Gamma(shape=2, rate=3), of_phi(stats.gamma(2, scale=1 / 3))),
    ("dispersionprior", P.Uniform(), lambda a, b, phi: 0),
    ("precisionprior", P.Gamma(shape=3, rate=1), of_phi(stats.gamma(3), -1)),
    ("precisionprior", "improper", lambda a, b, phi: -np.log(phi)),
    ("scaleprior", P.HalfCauchy(scale=0.3), of_phi(stats.halfcauchy(scale=0.3), 0.5)),
    (
        "scaleprior",
        P.StudentT(df=3, mean=1, scale=0.2),
        lambda *x: of_phi(stats.t(3, 1, 0.2), 0.5)(*x) - stats.t.logsf(-5, 3),
    ),
    ("scaleprior", P.Uniform(), lambda a, b, phi: -np.log(4 * phi) / 2),
]


def check_line(bayes, log_prior, samplers, log_phi=(-4, 5)):
    def log_likelihood(a, b, phi):
        da, db, gram = a - ESTIMATE[0], b - ESTIMATE[1], X.T @ X
        squares = RSS + gram[0, 0] * da**2 + 2 * gram[0, 1] * da * db + gram[1, 1] * db**2
        return -0.5 * (N * np.log(2 * np.pi * phi) + squares / phi)

    axes = np.arange(-8, 10, 0.15), np.arange(-6, 8, 0.025) + 0.0125, np.linspace(*log_phi, 30)
    exact = quadrature(lambda a, b, t: log_likelihood(a, b, np.exp(t)) + log_prior(a, b, np.exp(t)) + t, *axes)
    for sampler in samplers:
        post = fit("y ~ x", LINE, bayes=bayes | {"seed": 1, "sampling": sampler}).outpost
        for draws, (mean, sd) in zip((post.Intercept, post.x, np.log(post.Dispersion)), exact):
            assert_agrees(draws, mean, sd)
        x = post.Intercept, post.x, post.Dispersion
        np.testing.assert_allclose(post.LogLike, log_likelihood(*x), rtol=1e-9)
        np.testing.assert_allclose(post.LogPost, log_likelihood(*x) + log_prior(*x), rtol=1e-9)


@pytest.mark.parametrize("name", COEFFICIENT_PRIORS)
def test_coefficient_priors(name):
    prior, log_prior = COEFFICIENT_PRIORS[name]
    samplers = [None, "hmc" if "bound" in name else "gamerman"]
    check_line({"coeffprior": prior}, lambda a, b, phi: log_prior(a, b, phi) - np.log(phi), samplers)


@pytest.mark.parametrize("option, prior, log_prior", DISPERSION_PRIORS)
def test_dispersion_priors(option, prior, log_prior):
    check_line({option: prior}, log_prior, [None, "ars"])


@pytest.mark.parametrize("sampler", ["conjugate", "gamerman", "ars"])
def test_a_prior_in_conflict_with_the_data_gives_two_modes(sampler):
    y = np.linspace(-1, 1, 8)
    exact = quadrature(
        lambda mu: -4 * np.log(y @ y + 8 * mu**2) + stats.norm(5.8, 1).logpdf(mu), np.linspace(-4, 13, 2000)
    )
    bayes = {"seed": 1, "coeffprior": P.Normal(5.8, sd=1), "sampling": sampler}
    draws = fit("y ~ 1", {"y": y}, bayes=bayes).outpost["Intercept"]
    assert 0.1 < (draws < 2).mean() < 0.9
    assert_agrees(draws, *exact[0])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log", "identity"])
def test_jeffreys_prior_for_two_proportions_is_beta_whatever_the_link(link):
    bayes = {"seed": 1, "coeffprior": "jeffreys"}
    result = fit("r/n ~ x", {"r": [3, 1], "n": [9, 6], "x": [0, 1]}, family="binomial", link=link, bayes=bayes)
    post = result.outpost
    for eta, exact in ((post.Intercept, stats.beta(3.5, 6.5)), (post.Intercept + post.x, stats.beta(1.5, 5.5))):
        assert_agrees(result.model.likelihood.link.mean(eta.to_numpy()), exact.mean(), exact.std())


@pytest.mark.parametrize("sampler", [None, "ars"])
def test_jeffreys_prior_with_a_covariate(sampler):
    x, y = np.array([-1.0, 0, 1, 3]), np.array([0, 1, 4, 5])

    def log_posterior(a, b):
        eta = a[..., None] + b[..., None] * x
        w = np.exp(eta)
        return (y * eta - w).sum(axis=-1) + np.log(w.sum(axis=-1) * (w @ x**2) - (w @ x) ** 2) / 2

    bayes = {"seed": 1, "coeffprior": "jeffreys", "sampling": sampler}
    post = fit("y ~ x", {"x": x, "y": y}, family="poisson", bayes=bayes).outpost
    exact = quadrature(log_posterior, np.linspace(-6, 3, 300), np.linspace(-2, 3, 300))
    assert_agrees(post.Intercept, *exact[0])
    assert_agrees(post.x, *exact[1])
    np.testing.assert_allclose(np.ptp(post.LogPost - log_posterior(post.Intercept.values, post.x.values)), 0, atol=1e-9)


PROPER = [
    P.Uniform(0.5, 3), P.Improper(0.1, 5), P.Normal(1, sd=2), P.Normal(1, var=2, lower=0.5, upper=4),
    P.StudentT(df=5, mean=1, scale=2), P.Cauchy(1, scale=2), P.HalfNormal(sd=2), P.HalfCauchy(scale=2),
    P.Gamma(shape=3, rate=2), P.InverseGamma(shape=3, scale=2), P.Exponential(rate=2), P.Beta(2, 3, upper=4),
    P.Mixture([P.Gamma(shape=3, rate=2), P.HalfNormal(sd=1)], weights=[1, 3]),
]  # fmt: skip


@pytest.mark.parametrize("prior", PROPER, ids=repr)
def test_samples_follow_the_density(prior):
    draws = prior.sample(4000, seed=1)
    np.testing.assert_array_equal(draws, prior.sample(4000, seed=1))
    low, high = np.quantile(draws, [0.2, 0.7])
    assert integrate.quad(prior.pdf, low, high)[0] == pytest.approx(0.5, abs=4.5 * np.sqrt(0.25 / 4000))


@pytest.mark.parametrize("power", [1.0, 0.5, -1.0])
@pytest.mark.parametrize("prior", PROPER, ids=repr)
def test_densities_are_normalised_on_any_scale_and_have_the_right_gradient(prior, power):
    joint = JointPrior((Parameter("phi", 0.0),), 0, (positive_prior(0, prior, "prior", power),))
    ends = np.log(np.clip(joint.bounds[:, 0], 1e-20, 1e20))
    t = np.linspace(*ends, 8001)[1::2]
    assert np.exp(special.logsumexp(joint.log_density(np.exp(t)[:, None]) + t)) * np.ptp(ends) / 4000 == pytest.approx(
        1, abs=1e-5
    )
    gradient = np.zeros(1)
    add_prior_gradient(joint.table, np.array([1.3]), gradient)
    assert gradient[0] == pytest.approx(
        np.diff(joint.log_density(np.array([[1.29999], [1.30001]]))).item() / 2e-5, abs=1e-6
    )


def tables(formula="y ~ x", **bayes):
    return fit(formula, LINE, bayes={"seed": 1} | bayes).tables


def test_tables_show_what_was_used():
    assert tables()["CoeffPrior"]["Prior"].tolist() == ["Constant", "Constant"]
    assert tables()["ParmPrior"]["Prior"].tolist() == ["Improper"]
    shown = tables("y ~ x + g", coeffprior={"g": P.Normal(var=4), "x": P.Cauchy(scale=2)})["CoeffPrior"]["Prior"]
    assert shown.tolist() == ["Constant", "Cauchy(df=1, mean=0, scale=2)", "Normal(mean=0, sd=2)"]
    relative = [printed_prior(text).sd for text in tables(coeffprior=P.Normal(relvar=4))["CoeffPrior"]["Prior"]]
    np.testing.assert_allclose(relative, 2 * tables()["ParameterEstimates"]["StdErr"][:2], rtol=1e-5)
    np.testing.assert_allclose(tables(coeffprior=P.Zellner(g=0.5))["CoeffPriorCov"], np.linalg.inv(X.T @ X / 2))
    both = tables(coeffprior=P.Mixture([P.Normal(MEAN, cov=COV), P.Normal(sd=3)]))
    np.testing.assert_allclose([both["CoeffPriorCov1"], both["CoeffPriorCov2"]], [COV, 9 * np.eye(2)], atol=1e-12)
    assert tables(scaleprior=P.Cauchy(scale=2))["ParmPrior"]["Prior"].tolist() == [
        "Cauchy(df=1, mean=0, scale=2) cut at 0 on the root of Dispersion"
    ]


def test_bounds_may_be_numpy_numbers():
    shown = tables(scaleprior=P.Uniform(np.float64(0.1), np.float64(9)))["ParmPrior"]["Prior"].item()
    assert shown == "Uniform(lower=0.1, upper=9) on the root of Dispersion"


def test_an_off_centre_prior_on_a_factor_needs_its_reference():
    bayes = {"seed": 1, "coeffprior": {"g": P.Normal(1, sd=1)}}
    with pytest.raises(ModelError, match="ref="):
        fit("y ~ g", LINE, bayes=bayes)
    assert "g[T.a]" in fit("y ~ g", LINE, ref="last", bayes=bayes).outpost
    assert "g[a]" in fit("y ~ 0 + g", LINE, bayes=bayes).outpost


@pytest.mark.parametrize(
    "bayes, message",
    [
        ({"coeffprior": "normol"}, "Did you mean 'normal'"),
        ({"coeffprior": {"X": P.Normal(sd=1)}}, "Did you mean 'x'"),
        ({"coeffprior": {"x": "jeffreys"}}, "all coefficients together"),
        ({"coeffprior": {"x": 2.0}}, "not a prior"),
        ({"coeffprior": P.Normal([1, 2, 3], sd=1)}, "3 values for 2"),
        ({"coeffprior": P.Normal(cov=np.eye(3))}, "2 by 2"),
        ({"coeffprior": P.Improper()}, "1/x"),
        ({"coeffprior": P.Normal(sd=1, on="variance")}, "random effect"),
        ({"coeffprior": frame(["MEAN", "SD"], np.ones((2, 2)))}, "one MEAN row"),
        ({"coeffprior": frame(["MEAN", "VAR"], [[0, 0], [1, np.nan]])}, "finite"),
        ({"coeffprior": frame(["MEAN", "COV", "COV"], np.eye(3, 2))}, "_NAME_"),
        ({"dispersionprior": P.Normal(sd=1, conditional=True)}, "one parameter"),
        ({"dispersionprior": P.Uniform(upper=0)}, "no positive value"),
        ({"scaleprior": P.Jeffreys()}, "cannot be used"),
        ({"groupprior": P.HalfNormal(sd=1)}, "no parameter for groupprior"),
    ],
)
def test_priors_that_do_not_fit_the_model(bayes, message):
    with pytest.raises(ModelError, match=message):
        tables(**bayes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: P.Normal(sd=0), lambda: P.Normal(sd=1, var=1), lambda: P.Normal(np.nan), lambda: P.Uniform(2, 1),
        lambda: P.Normal(cov=[[1, 2], [2, 1]]), lambda: P.Normal(cov=[[1, 0.5], [0, 1]]), lambda: P.Gamma(shape="1"),
        lambda: P.Beta(1, 1, upper=np.inf), lambda: P.Mixture([P.Uniform(), P.Normal()]), lambda: P.Uniform().sample(1),
        lambda: P.Mixture([P.Normal(), P.Normal()], weights=[1]),
    ],
)  # fmt: skip
def test_impossible_priors(make):
    with pytest.raises(ModelError):
        make()


@pytest.mark.parametrize(
    "unit, bayes",
    [
        (1e4, {"coeffprior": "normal"}),
        (1e4, {"coeffprior": "zellner"}),
        (1e-3, {"dispersionprior": "igamma"}),
        (1e-3, {"precisionprior": "gamma"}),
        (1e3, {"dispersionprior": "gamma"}),
        (1e2, {"scaleprior": P.Uniform(0, 100)}),
        (1e3, {"coeffprior": P.Uniform(-1000, 1000)}),
    ],
)
def test_a_vague_prior_warns_only_in_units_where_it_is_not(unit, bayes):
    assert not fit("y ~ x", LINE, bayes={"seed": 1} | bayes).notes
    with pytest.warns(ModelWarning, match="meant to be vague"):
        fit("y ~ x", LINE.assign(y=LINE.y * unit), bayes={"seed": 1} | bayes)
