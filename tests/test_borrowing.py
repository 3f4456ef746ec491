"""`as_prior`, robust mixtures and tipping points."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import assert_agrees, quadrature

import bayesreg
from bayesreg import ModelError, ModelWarning, datasets, families, fit, priors

SEED = dict(seed=1)
rng = np.random.default_rng(5)
DATA = pd.DataFrame({"x": rng.normal(size=60), "g": list("abc") * 20, "s": 1.0})
DATA["y"] = 1 + DATA.x + (DATA.g == "c") + rng.normal(size=60)
OLD, NEW = DATA[:30], DATA[30:]


def test_a_discounted_prior_is_the_old_data_with_less_weight():
    prior = fit("y ~ x + g", OLD, se="s", bayes=dict(seed=1, nmc=200_000)).as_prior(0.25)
    post = fit("y ~ x + g", NEW, se="s", bayes=dict(seed=2, coeffprior=prior)).outpost
    exact = fit("y ~ x + g", pd.concat([OLD.assign(s=2.0), NEW]), se="s").tables["ParameterEstimates"]
    for name, row in exact.iterrows():
        assert_agrees(post[name], row.Estimate, row.StdErr)


def test_chosen_parameters_and_refusals(tmp_path):
    old = fit("y ~ x + g", OLD, bayes=SEED)
    assert old.as_prior(parameters=["g"]).names == ["g[T.b]", "g[T.c]"]
    new = fit("y ~ x + g", NEW, bayes=dict(seed=1, coeffprior=old.as_prior(0.5, "x")))
    assert new.tables["CoeffPrior"].Prior.str.startswith("Normal").to_dict() == {
        name: name == "x" for name in new.model.coefficients
    }
    new.save(tmp_path / "fit.zip")
    assert bayesreg.load(tmp_path / "fit.zip").posterior.options.coeffprior.discount == 0.5
    for arguments, message in [((0,), "discount"), ((1, "Dispersion"), "own prior"), ((1, "w"), "Unknown parameter")]:
        with pytest.raises(ModelError, match=message):
            old.as_prior(*arguments)


def test_a_borrowed_parameter_must_mean_the_same():
    old = fit("y ~ x + g", OLD, bayes=SEED)

    def later(name, data=NEW, **options):
        return fit("y ~ x + g", data, bayes=dict(seed=1, coeffprior=old.as_prior(parameters=name)), **options)

    for name in ("g[T.c]", "Intercept"):
        with pytest.raises(ModelError, match=r"reference level of g was a .* is b"):
            later(name, ref={"g": "b"})
    with pytest.raises(ModelError, match="scale of the predictor"):
        later("x", NEW.assign(y=NEW.y.abs().round()), family="poisson")
    assert not later("x", ref={"g": "b"}).notes
    controls = dict(seed=1, coeffprior=fit("y ~ 1", OLD, bayes=SEED).as_prior())
    with pytest.warns(ModelWarning, match="reference level of g only by default"):
        fit("y ~ g", NEW, bayes=controls)
    assert not fit("y ~ g", NEW, ref={"g": "b"}, bayes=controls).notes


QUICK = dict(seed=1, nbi=100, nmc=1000)
WIDE = pd.DataFrame({"age": rng.normal(60, 10, 240), "arm": [0, 1] * 120, "g": list("abc") * 80})
WIDE = WIDE.assign(y=rng.gamma(9, size=240), t=rng.exponential(size=240), cause=rng.integers(0, 3, 240), one=1)
WIDE = WIDE.assign(sick=np.where(WIDE.cause == 1, "Y", "N"), flag=WIDE.cause == 1, time=WIDE.t, years=WIDE.y)
WIDE["age now"] = WIDE.age
BINARY, HAZARDS = dict(family="binomial"), dict(family=families.Piecewise([1]))


def borrow(earlier, later, parameters=None, before=None, after=None, wrap=lambda prior: prior):
    before = before or {}
    prior = fit(earlier, WIDE[:120], bayes=QUICK, **before).as_prior(0.5, parameters)
    option = "hazardprior" if parameters == "Lambda" else "coeffprior"
    return fit(later, WIDE[120:], bayes=QUICK | {option: wrap(prior)}, **(after or before))


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("event was 0", ("sick ~ 1", "sick ~ arm", None, BINARY | dict(event="N"), BINARY | dict(event="Y"))),
        ("form of the response", ("y ~ age", "np.log(y) ~ age", "age")),
        ("form of the response", ("scale(y) ~ age", "scale(y) ~ age", "age")),
        ("form of the response", ("Surv(t, flag) ~ 1", "Surv(I(t / 12), flag) ~ 1", "Lambda", HAZARDS)),
        ("censoring", ("Surv(t, flag) ~ arm", "Surv(t, flag, censored=1) ~ arm", None, dict(family="cox"))),
        ("reference level of g", ("y ~ g", "y ~ C(g, contr.sum)", "Intercept")),
        ("reference level of g", ("y ~ g", "y ~ C(g, contr.treatment('b'))", "Intercept")),
        ("g at 0 here", ("y ~ 1", "y ~ C(g, contr.sum)")),
        ("definition of scale", ("y ~ scale(age)", "y ~ scale(age)", "scale(age)")),
        ("definition of center", ("y ~ center(age)", "y ~ center(age)")),
        ("definition of bs", ("y ~ bs(age, df=4)", "y ~ bs(age, df=4)")),
        ("definition of bs", ("y ~ bs(`age now`, df=4)", "y ~ bs(`age now`, df=4)")),
        ("definition of poly", ("y ~ poly(age,2)", "y ~ poly(age,2)")),
        ("definition of C", ("y ~ C(pd.qcut(age, 3, labels=False))",) * 2),
        ("definition of I", ("y ~ I(age - age.mean())", "y ~ I(age - age.mean())")),
        ("offset", ("cause ~ 1", "cause ~ offset(np.log(t))", None, dict(family="poisson"))),
        ("age at 0 here", ("y ~ 1", "y ~ age")),
        ("one at 0 here", ("y ~ 1", "y ~ one")),
        ("age at 0 here", ("y ~ 0 + g", "y ~ 0 + g + age")),
        ("age at 0 here", ("y ~ arm + age", "y ~ arm * age", "arm")),
        ("age at 0 here", ("Surv(t, flag) ~ 1", "Surv(t, flag) ~ age", "Lambda", HAZARDS)),
        ("at 0 here", ("y ~ age", "y ~ age + I(age**2)", "age")),
        ("age at 0 in the earlier", ("y ~ age", "y ~ center(age)", "Intercept")),
        ("arm at its reference level", ("y ~ arm", "y ~ 1", "Intercept")),
        ("error distribution", ("Surv(t, flag) ~ 1",) * 2 + (None, dict(family="weibull"), dict(family="lognormal"))),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_another_quantity_of_the_same_name_is_refused(message, arguments):
    with pytest.raises(ModelError, match=message):
        borrow(*arguments)


def test_a_refusal_reaches_inside_a_dict_and_a_mixture():
    with pytest.raises(ModelError, match="age at 0 here"):
        borrow("y ~ 1", "y ~ age", wrap=lambda prior: {"Intercept": priors.Mixture([prior, priors.Normal(sd=9)])})


@pytest.mark.parametrize(
    "arguments",
    [
        ("y ~ 1", "years ~ arm * center(age)"),
        ("log(y) ~ center(age)", "np.log(years) ~ 1", "Intercept"),
        ("y ~ center(age)", "y ~ center(age) + g", "center(age)"),
        ("y ~ arm", "y ~ arm + age + offset(t)", "arm"),
        ("y ~ g + I(age - 60)", "y ~ C(g) + I(age-60)", "Intercept"),
        ("y ~ C(age > 60) + np.log(age) + np.where(g == 'a', 'p', 'q')",) * 2,
        ("y ~ bs(age, knots=[60], lower_bound=0, upper_bound=120)",) * 2,
        ("flag ~ 1", "sick ~ arm", None, BINARY, BINARY | dict(event="Y")),
        ("Surv(t, flag) ~ 1", "Surv(time, sick, censored='N') ~ scale(age)", "Lambda", HAZARDS),
    ],
)
def test_the_same_quantity_is_borrowed(arguments):
    assert any(assignment.stated for assignment in borrow(*arguments).posterior.prior.assignments)


def marginal_prior(formula, data, prior, name="Intercept", option="coeffprior", **options):
    """Draws from the prior that a fit gives this parameter."""
    joint = fit(formula, data, bayes=QUICK | {option: prior}, **options).posterior.prior
    return joint.marginal(joint.names.index(name)).sample(200_000, seed=1)


def test_a_grouped_fit_gives_a_new_group_unless_the_group_is_in_the_model(tmp_path):
    studies = pd.DataFrame({"study": list("ABCDEFGH"), "n": [107, 44, 51, 39, 139, 20, 78, 35]})
    studies["r"] = [23, 12, 19, 9, 39, 6, 9, 10]
    bayes = dict(seed=1, nmc=20_000, coeffprior=priors.Normal(sd=2), groupprior=priors.HalfNormal(sd=1))
    old = fit("r/n ~ 1 + (1 | study)", studies, bayes=bayes, **BINARY)
    population, sd = np.tile(old.outpost[["Intercept", "sd(study)"]].to_numpy().T, 10)
    new_study = population + sd * np.random.default_rng(1).normal(size=len(sd))
    levels = [0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995]

    def assert_same(draws, exact):
        np.testing.assert_allclose(special.ndtri(stats.ecdf(draws).cdf.evaluate(np.quantile(exact, levels))),
                                   special.ndtri(levels), atol=0.1)  # fmt: skip

    prior = old.as_prior()
    assert np.sqrt(prior.cov.iloc[0, 0]) == pytest.approx(new_study.std(), rel=0.02)
    assert_same(marginal_prior("r/n ~ 1", studies, prior, **BINARY), new_study)
    same_group = marginal_prior("r/n ~ 1 + (1 | study)", studies, {"Intercept": prior}, **BINARY)
    assert same_group.std() == pytest.approx(population.std(), rel=0.02)

    robust = priors.Mixture([old.as_prior(0.25), priors.Normal(prior.mean, sd=2)], [0.8, 0.2])
    result = fit("r/n ~ 1", studies[:1], bayes=QUICK | dict(coeffprior=robust), **BINARY)
    result.save(tmp_path / "fit.zip")
    loaded = bayesreg.load(tmp_path / "fit.zip")
    draws = loaded.posterior.prior.marginal(0).sample(200_000, seed=1)
    assert draws.var() == pytest.approx(0.8 * new_study.var() / 0.25 + 0.2 * 4, rel=0.03)
    tables = [r.tipping_point("Intercept > -1", 0.5, over="discount", values=[0.5, 1]) for r in (result, loaded)]
    np.testing.assert_array_equal(tables[0].Prob, tables[1].Prob)


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_a_new_groups_effect_moves_every_baseline_together():
    data = WIDE.assign(site=np.arange(240) // 20)
    bayes = dict(seed=1, nmc=3000, groupprior=priors.HalfNormal(sd=0.5))
    cells = fit("y ~ 0 + g + (1 | site)", data, bayes=bayes)
    hazards = fit("Surv(t, flag) ~ 1 + (1 | site)", data, bayes=bayes, **HAZARDS)
    for old, draws in ((cells, cells.outpost.filter(like="g[")), (hazards, np.log(hazards.outpost.filter(like="Lam")))):
        expected = draws.cov(ddof=0) + (old.outpost["sd(site)"] ** 2).mean()
        np.testing.assert_allclose(old.as_prior().cov, expected)


def test_a_skewed_posterior_keeps_its_shape():
    counts = pd.DataFrame({"y": [1, 0]})
    prior = fit("y ~ 1", counts, family="poisson", bayes=dict(seed=1, nmc=40_000, coeffprior="uniform")).as_prior()
    rate = np.exp(marginal_prior("y ~ 1", counts, prior, family="poisson"))
    assert stats.kstest(rate, stats.expon(scale=0.5).cdf).statistic < 0.02  # One normal is 0.07 off.


def test_a_proportions_prior_is_for_an_unadjusted_probability():
    prior = {"Intercept": bayesreg.proportion(10, 40, priors.Beta(1, 2)).as_prior()}
    with pytest.raises(ModelError, match=r"(?i)probability"):
        fit("flag ~ arm", WIDE, bayes=QUICK | dict(coeffprior=prior), **BINARY)
    with pytest.raises(ModelError, match="age at 0 here"):
        fit("flag ~ age", WIDE, link="identity", bayes=QUICK | dict(coeffprior=prior), **BINARY)


def test_a_proportion_gives_the_exact_power_prior():
    prior = bayesreg.proportion(10, 40, priors.Beta(1, 2)).as_prior(0.5)
    assert (prior.a, prior.b) == (6, 17)


def test_only_the_control_arms_hazards_are_borrowed():
    data, family = datasets.load("veteran"), families.Piecewise([30, 100])
    controls = data[data.trt == "standard"]
    old = fit("Surv(time, status) ~ 1", controls, family=family, bayes=SEED)
    prior = old.as_prior(0.5)
    events = np.histogram(controls.time[controls.status == 1], [0, 30, 100, np.inf])[0]
    np.testing.assert_allclose(np.diag(prior.cov), 2 * special.polygamma(1, events), rtol=0.15)
    bayes = dict(seed=1, nmc=3000, hazardprior=priors.Mixture([prior, priors.Normal(prior.mean, sd=2)], [0.8, 0.2]))
    new = fit("Surv(time, status) ~ trt", data, family=family, ref={"trt": "standard"}, bayes=bayes)
    flat = fit("Surv(time, status) ~ trt", data, family=family, ref={"trt": "standard"}, bayes=SEED)
    assert new.outpost["trt[T.test]"].std() < 0.96 * flat.outpost["trt[T.test]"].std()
    nothing = new.tipping_point("`trt[T.test]` > 0", 0.9, values=[0, 1]).loc[0]
    assert nothing.Prob == pytest.approx(flat.prob("`trt[T.test]` > 0"), abs=4.5 * nothing.MCSE)
    with pytest.raises(ModelError, match="interval of Lambda1"):
        fit("Surv(time, status) ~ 1", data, family=families.Piecewise([50, 100]), bayes=dict(seed=1, hazardprior=prior))


@pytest.mark.parametrize("sampling", [None, "gamerman", "ars", "im", "rwm", "hmc"])
@pytest.mark.parametrize("joint", [False, True])
def test_every_sampler_moves_between_a_mixtures_modes(sampling, joint):
    """The historical part is narrow, and about three standard errors from the data."""
    data = pd.DataFrame({"r": [20, 26], "n": 40, "arm": [0, 1]})
    if joint:
        parts = [priors.Normal([-0.75, 0.5], cov=[[0.01, -0.005], [-0.005, 0.01]]), priors.Normal([0, 0], sd=[3, 3])]
        prior = given = priors.Mixture(parts, [0.5, 0.5])
    else:
        prior = priors.Mixture([priors.Normal(-0.95, sd=0.05), priors.Normal(0, sd=3)], [0.9, 0.1])
        given = {"Intercept": prior}

    def log_density(a, b):
        density = prior.pdf(np.stack(np.broadcast_arrays(a, b), axis=-1) if joint else a)
        return np.log(density) + 20 * a + 26 * (a + b) - 40 * (np.logaddexp(0, a) + np.logaddexp(0, a + b))

    post = fit("r/n ~ arm", data, family="binomial", bayes=dict(seed=1, coeffprior=given, sampling=sampling)).outpost
    for name, exact in zip(
        ("Intercept", "arm"), quadrature(log_density, np.linspace(-2, 2, 300), np.linspace(-2, 4, 200))
    ):
        assert_agrees(post[name], *exact)
    assert 0.15 < (post.Intercept < -0.55).mean() < 0.85


ONE = pd.DataFrame({"y": [1.0], "s": 1.0})


def test_tipping_point_over_the_discount():
    old = fit("y ~ 1", ONE.assign(y=1.5, s=0.5), se="s", bayes=SEED).as_prior(0.7)
    mean, precision = old.mean.iloc[0], 1 / (0.7 * old.cov.iloc[0, 0])

    def probability(discount):
        return stats.norm.cdf((1 + discount * precision * mean) / np.sqrt(1 + discount * precision))

    result = fit("y ~ 1", ONE, se="s", bayes=dict(seed=1, coeffprior=old))
    table = result.tipping_point("Intercept > 0", 0.975)
    assert (abs(table.Prob - probability(table.index.to_numpy())) < 4.5 * table.MCSE).all()
    exact = optimize.brentq(lambda d: probability(d) - 0.975, 0, 1)
    assert table.crossing == pytest.approx(exact, abs=4.5 * table.crossing.mcse) and table.crossing.mcse < 0.02
    assert "falls below 0.975" in repr(table) and table.plot().axes
    assert np.isnan(result.tipping_point("Intercept > 0", 0.5, values=[0.5, 1]).crossing)


def test_tipping_point_over_a_mixtures_weight():
    means, variances = np.array([1.5, 0.0]), np.array([0.25, 9.0])
    prior = priors.Mixture([priors.Normal(m, var=v) for m, v in zip(means, variances)], [0.5, 0.5])
    each = stats.norm.cdf((1 + means / variances) / np.sqrt(1 + 1 / variances))
    table = fit("y ~ 1", ONE, se="s", bayes=dict(seed=1, coeffprior=prior)).tipping_point("Intercept > 0", 0.95)
    for weight, row in table.iterrows():
        mass = [weight, 1 - weight] * stats.norm.pdf(1, means, np.sqrt(1 + variances))
        assert row.Prob == pytest.approx(mass @ each / mass.sum(), abs=4.5 * row.MCSE)
    assert table.index.name == "Weight" and 0.3 < table.crossing < 0.6
    with pytest.raises(ModelError, match="needs a borrowed"):
        fit("y ~ 1", ONE, se="s", bayes=SEED).tipping_point("Intercept > 0", 0.95)
