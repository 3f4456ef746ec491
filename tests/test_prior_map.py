"""`prior={name: prior}`, the lognormal prior, and aliased columns under proper priors, against exact answers."""

import numpy as np
import pandas as pd
import pytest
from combinations import reloaded
from scipy import special, stats
from support import assert_agrees, errors_off, quadrature

from bayesreg import ModelError, fit, load, mcmc, normal_means, proportion
from bayesreg import priors as P
from bayesreg.families import Mixture, Piecewise
from bayesreg.priors.density import add_prior_gradient
from bayesreg.priors.joint import JointPrior, Parameter, positive_prior

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
RNG, N = np.random.default_rng(11), 24
DATA = pd.DataFrame({"x": RNG.normal(size=N), "g": list("abcdef") * 4, "arm": np.repeat(list("pqr"), 8), "s": 1.0})
DATA["y"] = 1 + DATA.x + np.tile(RNG.normal(size=6), 4) + RNG.normal(size=N)
DATA["event"] = (RNG.random(N) < special.expit(DATA.x)).astype(int)
DATA["t"] = RNG.exponential(np.exp(-DATA.x))
DATA["twin"] = DATA["triplet"] = DATA.x
ONES, SAME_GROUP = np.ones((N, 1)), np.equal.outer(DATA.g.to_numpy(), DATA.g.to_numpy())
POSITIVE = np.linspace(0, 12, 1201)[1:] - 0.005


def bayes(prior, **more):
    return dict(seed=1, nbi=500, nmc=6000, progress=False, prior=prior) | more


def linear_model(matrix, y, mean, sd, covariance, log_prior=None):
    """The posterior means and SDs of normal coefficients, which are flat where `sd` is infinite.

    With a `log_prior`, the rows' covariance depends on one more parameter, which is integrated out and comes last.
    """
    matrix, y, mean = np.asarray(matrix, float), np.asarray(y), np.asarray(mean, float)
    precision, grid = np.diag(np.asarray(sd, float) ** -2), POSITIVE if log_prior else np.ones(1)
    inverse, residual = np.linalg.inv([covariance(value) for value in grid]), y - matrix @ mean
    spread, score = np.linalg.inv(matrix.T @ inverse @ matrix + precision), residual @ inverse @ matrix
    shift = np.einsum("gij,gj->gi", spread, score)
    misfit = residual @ inverse @ residual - (shift * score).sum(axis=1)
    log_mass = (np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(spread)[1] - misfit) / 2
    mass = special.softmax(log_mass + (log_prior(grid) if log_prior else 0))
    centres = np.column_stack([mean + shift, grid])
    variances = np.column_stack([np.einsum("gii->gi", spread), np.zeros(len(grid))])
    means = mass @ centres
    found = list(zip(means, np.sqrt(mass @ (variances + (centres - means) ** 2))))
    return found if log_prior else found[:-1]


def known(_):
    return np.eye(N)


def grouped(sd):
    return np.eye(N) + sd**2 * SAME_GROUP


def assert_posterior(result, exact, names=None):
    for name, moments in zip(names or result.chains, exact, strict=True):
        assert_agrees(result.draws[name], *moments)


def moments(distribution):
    return distribution.mean(), distribution.std()


# The map


def test_a_term_gives_its_prior_to_each_of_its_coefficients():
    result = fit("y ~ arm + x", DATA, se="s", bayes=bayes({"arm": P.Normal(sd=0.2), "x": P.Normal(2, sd=0.3)}))
    matrix = np.column_stack([ONES, DATA.arm == "q", DATA.arm == "r", DATA.x])
    assert_posterior(result, linear_model(matrix, DATA.y, [0, 0, 0, 2], [np.inf, 0.2, 0.2, 0.3], known))


@pytest.mark.parametrize(
    "name, prior, log_prior",
    [
        ("g", P.HalfNormal(sd=0.3), stats.halfnorm(0, 0.3).logpdf),
        ("sd(g)", P.LogNormal(0.7, sd=0.3), stats.lognorm(0.3, 0, np.exp(0.7)).logpdf),
        ("sd(g)", P.LogNormal(0.7, sd=0.6, on="precision"), stats.lognorm(0.3, 0, np.exp(-0.35)).logpdf),
    ],
)
def test_a_group_or_its_sd(name, prior, log_prior):
    result = fit("y ~ (1 | g)", DATA, se="s", bayes=bayes({name: prior}))
    assert_posterior(result, linear_model(ONES, DATA.y, [0], [np.inf], grouped, log_prior))


def test_a_correlation_and_each_of_its_sds():
    """With z at -1 and 1, a group's intercept and slope are estimated independently, each with the variance 1/4."""
    data = DATA.assign(z=np.repeat([-1, 1], N // 2))
    names = ["sd(g)", "sd(z|g)", "cor(Intercept,z|g)"]
    chosen = [P.LogNormal(0, sd=0.3), P.HalfNormal(sd=0.5), P.Normal(0.5, sd=0.3)]
    result = fit("y ~ 0 + (1 + z | g)", data, se="s", bayes=bayes(dict(zip(names, chosen))))
    levels, slopes = data.y.groupby(data.g).mean(), (data.y * data.z).groupby(data.g).mean()

    def log_density(a, b, r):
        first, second, both = a**2 + 1 / 4, b**2 + 1 / 4, r * a * b
        determinant = first * second - both**2
        misfit = second * (levels @ levels) - 2 * both * (levels @ slopes) + first * (slopes @ slopes)
        prior = stats.lognorm(0.3).logpdf(a) + stats.halfnorm(0, 0.5).logpdf(b) + stats.norm(0.5, 0.3).logpdf(r)
        return prior - len(levels) / 2 * np.log(determinant) - misfit / determinant / 2

    middles = (np.arange(80) + 0.5) / 80
    assert_posterior(result, quadrature(log_density, 4 * middles, 2.5 * middles, 2 * middles - 1), names)


@pytest.mark.parametrize(
    "options, sd",
    [({"prior": {"Dispersion": P.LogNormal(0, sd=0.2)}}, 0.2), ({"scaleprior": P.LogNormal(0, sd=0.2)}, 0.4)],
)
def test_a_lognormal_prior_for_the_dispersion_or_its_root(options, sd):
    result = fit("y ~ 1", DATA, bayes=bayes(None) | options)
    exact = linear_model(ONES, DATA.y, [0], [np.inf], lambda phi: phi * np.eye(N), stats.lognorm(sd).logpdf)
    assert_posterior(result, exact)


@pytest.mark.parametrize("name, first", [("Lambda2", (0, 0)), ("Lambda", (6, 2))])
def test_one_hazard_or_all(name, first):
    prior = {name: P.Gamma(shape=6, rate=2)}
    result = fit("Surv(t, event) ~ 1", DATA, family=Piecewise([0.5]), bayes=bayes(prior))
    early, events = DATA.t < 0.5, DATA.event
    before = stats.gamma(first[0] + events[early].sum(), scale=1 / (first[1] + DATA.t.clip(upper=0.5).sum()))
    after = stats.gamma(6 + events[~early].sum(), scale=1 / (2 + (DATA.t[~early] - 0.5).sum()))
    assert_posterior(result, [moments(before), moments(after)])


@pytest.mark.parametrize(
    "weight",
    [{"Weight_1": P.Beta(20, 5)}, {"Weight_2": P.Beta(5, 20)}, {"Weight": [20, 5]}],
    ids=lambda w: next(iter(w)),
)
def test_a_mixtures_weight_and_each_dispersion(weight):
    """The clusters are so far apart that every row's component is known."""
    low, high = DATA.y[:8], DATA.y[8:] + 60
    prior = {"Intercept_1": P.Normal(0, sd=1), "Intercept_2": P.Normal(60, sd=1)}
    prior |= {"Dispersion_1": P.InverseGamma(shape=12, scale=6), "Dispersion_2": P.LogNormal(1.2, sd=0.2)}
    result = fit("y ~ 1", {"y": [*low, *high]}, family=Mixture("normal", 2), bayes=bayes(prior | weight))
    for k, y, mean, dispersion in (
        (1, low, 0, stats.invgamma(12, 0, 6)),
        (2, high, 60, stats.lognorm(0.2, 0, np.exp(1.2))),
    ):
        exact = linear_model(ONES[: len(y)], y, [mean], [1], lambda phi, y=y: phi * np.eye(len(y)), dispersion.logpdf)
        assert_posterior(result, exact, [f"Intercept_{k}", f"Dispersion_{k}"])
    assert_agrees(result.draws.Weight_1, *moments(stats.beta(20 + len(low), 5 + len(high))))


@pytest.mark.parametrize(
    "spread, log_prior",
    [
        ({"sigma": P.HalfNormal(sd=0.5)}, stats.halfnorm(0, 0.5).logpdf),
        ({"eta": P.Normal(1, sd=0.2)}, stats.lognorm(0.2, 0, np.e).logpdf),
        ({"eta": P.Uniform(np.log(2), np.log(4))}, stats.loguniform(2, 4).logpdf),
    ],
)
def test_normal_means(spread, log_prior):
    result = normal_means(DATA.y, 1.0, bayes({"mu": P.Normal(2, sd=0.3)} | spread))
    exact = linear_model(ONES, DATA.y, [2], [0.3], lambda sigma: (1 + sigma**2) * np.eye(N), log_prior)
    assert_posterior(result, exact, ["mu", "sigma"])


def test_proportion():
    assert_posterior(proportion(3, 10, bayes=bayes({"p": P.Beta(8, 2)})), [moments(stats.beta(11, 9))])


def two_means(a, b):
    return -0.5 * ((a - 1) ** 2 + (b - 3) ** 2)


def test_mcmc():
    result = mcmc(two_means, {"a": P.Normal(sd=1)}, bayes({"b": P.Normal(1, sd=0.5)}))
    assert_posterior(result, [(0.5, np.sqrt(0.5)), (1.4, np.sqrt(0.2))], ["a", "b"])


ONE = P.Normal(sd=1)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: proportion(3, 10, P.Beta(1, 1), bayes({"p": P.Beta(8, 2)})), "p has two priors"),
        (lambda: mcmc(two_means, {"a": ONE, "b": ONE}, bayes({"b": ONE})), "b has two priors"),
        (lambda: normal_means(DATA.y, 1.0, bayes({"eta": ONE, "sigma": ONE})), "sigma has two priors"),
        (lambda: normal_means(DATA.y, 1.0, bayes({"eta": ONE}, groupprior=ONE)), "sigma has two priors"),
        (lambda: fit("y ~ (1 | g)", DATA, bayes=bayes({"g": ONE, "sd(g)": ONE})), r"sd\(g\) has two priors"),
        (lambda: fit("y ~ (1 | g)", DATA, bayes=bayes({"g": ONE}, groupprior=ONE)), r"sd\(g\) has two priors"),
        (lambda: fit("y ~ arm", DATA, bayes=bayes({"arm": ONE, "arm[T.q]": ONE})), r"arm\[T.q\] has two priors"),
        (lambda: fit("y ~ g + (0 + x | g)", DATA, bayes=bayes({"g": ONE})), "both a term and a group"),
        (lambda: fit("y ~ x", DATA, bayes=bayes({"z": ONE})), "parameter, term or group"),
        (lambda: fit("y ~ x", DATA, se="s", bayes=bayes({"Dispersion": ONE})), "parameter, term or group"),
        (lambda: fit("y ~ x", DATA, bayes=bayes(ONE)), "prior takes a dict"),
    ],
)
def test_a_prior_that_is_doubled_or_has_no_parameter_is_refused(call, message):
    with pytest.raises(ModelError, match=message):
        call()


# Refits


def assert_refit(result, prior, exact):
    """`exact` has each parameter's mean and SD. The errors allowed are those of 1,000 independent draws."""
    row = result.sensitivity({"other": {"prior": prior}}, parameters=list(exact)).loc["other"]
    for name, (mean, sd) in exact.items():
        assert abs(row[f"Mean({name})"] - mean) < 4.5 * sd / np.sqrt(1000), name
        assert abs(row[f"StdDev({name})"] - sd) < 4.5 * sd / np.sqrt(1000), name


def test_a_refit_replaces_only_the_priors_that_it_names():
    first = {"Intercept": P.Normal(3, sd=0.3), "sd(g)": P.HalfNormal(sd=0.1)}
    result = fit("y ~ (1 | g)", DATA, se="s", bayes=bayes(first))
    exact = linear_model(ONES, DATA.y, [3], [0.3], grouped, stats.lognorm(0.3).logpdf)
    assert_refit(result, {"sd(g)": P.LogNormal(sd=0.3)}, dict(zip(first, exact)))


def test_refits_of_models_without_a_formula():
    assert_refit(proportion(3, 10, bayes=bayes(None)), {"p": P.Beta(8, 2)}, {"p": moments(stats.beta(11, 9))})
    result = mcmc(two_means, {"a": ONE}, bayes({"b": ONE}))
    assert_refit(result, {"b": P.Normal(1, sd=0.5)}, {"a": (0.5, np.sqrt(0.5)), "b": (1.4, np.sqrt(0.2))})
    exact = linear_model(
        ONES, DATA.y, [0], [np.inf], lambda s: (1 + s**2) * np.eye(N), stats.lognorm(0.2, 0, np.e).logpdf
    )
    assert_refit(normal_means(DATA.y, 1.0, bayes(None)), {"eta": P.Normal(1, sd=0.2)}, {"sigma": exact[1]})


# The lognormal prior


@pytest.mark.parametrize("power", [1.0, 0.5, -2.0])
def test_the_lognormal_density_and_its_gradient(power):
    """If x to a power is lognormal, so is x."""
    prior = JointPrior((Parameter("x", 0.0),), 0, (positive_prior(0, P.LogNormal(0.4, sd=0.7), "x", power),))
    mean, sd, x = 0.4 / power, 0.7 / abs(power), np.array([1e-3, 0.3, 1.0, 40.0])
    np.testing.assert_allclose(prior.log_density(x[:, None]), stats.norm(mean, sd).logpdf(np.log(x)) - np.log(x))
    for value in x:
        gradient = np.zeros(1)
        add_prior_gradient(prior.table, np.array([value]), gradient)
        assert gradient[0] == pytest.approx(-(1 + (np.log(value) - mean) / sd**2) / value)


def test_the_lognormal_has_the_moments_of_its_log_for_arguments():
    prior = P.LogNormal(0.4, sd=0.7)
    assert_agrees(np.log(prior.sample(4000, seed=1)), 0.4, 0.7)
    np.testing.assert_allclose(prior.pdf([-1, 2]), [0, stats.norm(0.4, 0.7).pdf(np.log(2)) / 2])
    with pytest.raises(ModelError, match="sd must be positive"):
        P.LogNormal(sd=0)


@pytest.mark.parametrize("sampling", [None, "hmc"])
def test_a_lognormal_prior_for_a_coefficient(sampling):
    result = fit(
        "event ~ 0 + x", DATA, family="binomial", bayes=bayes({"x": P.LogNormal(-1, sd=0.5)}, sampling=sampling)
    )
    assert_posterior(result, quadrature(lambda b: logistic(b) + stats.lognorm(0.5, 0, np.exp(-1)).logpdf(b), POSITIVE))


# Aliased columns


def logistic(slope):
    return sum(special.log_expit((2 * event - 1) * slope * x) for event, x in zip(DATA.event, DATA.x))


def partial_likelihood(slope):
    risks = np.exp(slope[..., None] * DATA.x.to_numpy())
    at_risk = risks @ np.greater_equal.outer(DATA.t.to_numpy(), DATA.t.to_numpy())
    return np.log(risks / at_risk) @ DATA.event.to_numpy()


def assert_kept(result, aliased, new, folder):
    """The ML table has DF 0 for the aliased columns. Rows that break their relation are predicted, saved or not."""
    table = result.tables["ParameterEstimates"]
    assert list(table.index[table.DF == 0]) == aliased
    names, effects = result.model.coefficients, {"effects": "zero"} if result.model.random else {}
    expected = result.draws[names].to_numpy() @ new.assign(Intercept=1)[names].to_numpy(float).T
    result.save(folder / "no rows.bayesreg", data=False)
    for version in (result, reloaded(result, folder), load(folder / "no rows.bayesreg")):
        np.testing.assert_allclose(version.predict(new, "link", draws=True, **effects), expected, atol=1e-10)
        pd.testing.assert_frame_equal(version.tables["ParameterEstimates"], table)


WIDE = pd.DataFrame(RNG.normal(size=(6, 9)), columns=[f"x{j}" for j in range(9)]).assign(s=1.0)
WIDE["y"] = 3 * WIDE.x8 + RNG.normal(size=6)
COLUMNS = list(WIDE)[:9]
APART = pd.DataFrame({"x": [1.0, 0.0], "twin": [0.0, 2.0], "triplet": [1.0, 0.0], "g": "a"})
TWINS = {"x": P.Normal(sd=1), "twin": P.Normal(0.5, sd=0.5)}


@pytest.mark.parametrize("intercept", [2, np.inf])
@pytest.mark.parametrize("dispersion", ["known", "unknown"])
def test_more_columns_than_rows(dispersion, intercept, tmp_path):
    prior = dict.fromkeys(COLUMNS, ONE) | ({"Intercept": P.Normal(sd=intercept)} if np.isfinite(intercept) else {})
    arguments, log_prior = {"se": "s"}, None
    if dispersion == "unknown":
        prior["Dispersion"], arguments, log_prior = (
            P.InverseGamma(shape=10, scale=9),
            {},
            stats.invgamma(10, 0, 9).logpdf,
        )
    result = fit(f"y ~ {' + '.join(COLUMNS)}", WIDE, bayes=bayes(prior, nmc=10_000), **arguments)
    matrix, sds = np.column_stack([np.ones(6), WIDE[COLUMNS]]), [intercept, *[1] * 9]
    assert_posterior(result, linear_model(matrix, WIDE.y, np.zeros(10), sds, lambda phi: phi * np.eye(6), log_prior))
    assert_kept(result, COLUMNS[5:], pd.DataFrame(np.eye(9), columns=COLUMNS), tmp_path)


@pytest.mark.parametrize(
    "left, family, loglike", [("event ~ 0 +", "binomial", logistic), ("Surv(t, event) ~", "cox", partial_likelihood)]
)
def test_a_duplicated_column(left, family, loglike, tmp_path):
    result = fit(f"{left} x + twin", DATA, family=family, bayes=bayes(TWINS))

    def log_density(a, b):
        return loglike(a + b) + stats.norm.logpdf(a) + stats.norm(0.5, 0.5).logpdf(b)

    assert_posterior(result, quadrature(log_density, *[np.linspace(-5, 6, 111)] * 2))
    assert_kept(result, ["twin"], APART, tmp_path)


def test_a_duplicated_column_with_a_random_term(tmp_path):
    result = fit("y ~ x + twin + (1 | g)", DATA, se="s", bayes=bayes(TWINS | {"g": P.HalfNormal(sd=1)}))
    matrix = np.column_stack([ONES, DATA.x, DATA.x])
    assert_posterior(
        result, linear_model(matrix, DATA.y, [0, 0, 0.5], [np.inf, 1, 0.5], grouped, stats.halfnorm.logpdf)
    )
    assert_kept(result, ["twin"], APART, tmp_path)


@pytest.mark.parametrize("proper, kept", [("x", ["x"]), ("twin", ["x", "twin"])])
def test_flat_priors_beside_a_proper_one(proper, kept):
    """A column with a flat prior is left out if it repeats an earlier one, whatever that one's prior."""
    result = fit("y ~ x + twin + triplet", DATA, se="s", bayes=bayes({proper: P.Normal(2, sd=0.5)}))
    assert result.model.coefficients == ["Intercept", *kept]
    sds = [0.5 if name == proper else np.inf for name in result.model.coefficients]
    assert_posterior(result, linear_model(np.column_stack([ONES, DATA[kept]]), DATA.y, [2] * len(sds), sds, known))
    table = result.tables["ParameterEstimates"]
    assert list(table.index[table.DF == 0]) == ["twin", "triplet"]
    np.testing.assert_allclose(table.Estimate[["x", "Intercept"]], np.polyfit(DATA.x, DATA.y, 1))


def test_loo_with_a_duplicated_column(tmp_path):
    """The rows are jointly normal, so each one's density given the others is known."""
    result = fit("y ~ 0 + x + twin", DATA.assign(s=2.0), se="s", bayes=bayes(TWINS))
    precision = np.linalg.inv(4 * np.eye(N) + 1.25 * np.outer(DATA.x, DATA.x))
    sd = np.diag(precision) ** -0.5
    exact = stats.norm(0, sd).logpdf(sd**2 * (precision @ (DATA.y - 0.5 * DATA.x))).sum()
    loglike = result.draws.LogLike
    for version in (result, reloaded(result, tmp_path)):  # The total's error is about that of the mean log likelihood.
        assert errors_off(loglike - loglike.mean() + version.loo()["elpd"], exact) < 4.5


def test_loo_with_more_columns_than_rows():
    result = fit(f"y ~ 0 + {' + '.join(COLUMNS)}", WIDE, se="s", bayes=bayes(dict.fromkeys(COLUMNS, P.Normal(sd=0.15))))
    precision = np.linalg.inv(np.eye(6) + 0.15**2 * (WIDE[COLUMNS] @ WIDE[COLUMNS].T))
    sd, loglike = np.diag(precision) ** -0.5, result.draws.LogLike
    exact = stats.norm(0, sd).logpdf(sd**2 * (precision @ WIDE.y)).sum()
    assert errors_off(loglike - loglike.mean() + result.loo()["elpd"], exact) < 4.5
