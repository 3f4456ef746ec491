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
    with pytest.warns(ModelWarning, match=r"scale\(x\)"):
        fit("y ~ scale(x)", OLD, bayes=SEED).as_prior()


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
