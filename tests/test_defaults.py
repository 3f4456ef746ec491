"""Defaults that must not decide an answer, and calls that would give another quantity than they seem to."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import assert_agrees

from bayesreg import ModelError, datasets, families, fit, load, mcmc, priors

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
BAYES = dict(seed=1, nmc=3000, nbi=300)


def skewed():
    rng = np.random.default_rng(1)
    x, sets = rng.lognormal(0, 2.5, 600), np.arange(600) // 4
    utility = pd.Series(rng.gumbel(size=600) - x)
    z = np.arange(600) < 8
    return pd.DataFrame({
        "x": x, "z": z * 1.0, "set": sets, "g": np.arange(600) % 10,
        "chosen": utility == utility.groupby(sets).transform("max"),
        "count": rng.poisson(np.exp(1.5 - x / 2)) * (rng.random(600) < 0.7),
        "mixed": rng.poisson(np.exp(rng.choice([1.5, 3], 600) - x / 2)),
        "event": (rng.random(600) < special.expit(1 - x)) | (z & (x < 5)),
    }).query("z == 0 or x < 5")  # fmt: skip


@pytest.mark.parametrize(
    "formula, family, name",
    [
        ("chosen ~ x", families.Choice("set"), "x"),
        ("count ~ x", "zip", "x"),
        ("mixed ~ x", families.Mixture("poisson", order="Intercept"), "x_1"),
        ("event ~ x + z + (1 | g)", "binomial", "x"),
    ],
)
def test_a_weak_default_does_not_swamp_the_effect_of_a_skewed_column(formula, family, name):
    result = fit(formula, skewed().query("set > 1") if "chosen" in formula else skewed(), family=family, bayes=BAYES)
    ml, j = result.model.fixed_fit.ml, result.model.coefficients.index(name)
    assert abs(result.draws[name].mean() - ml.x[j]) < 0.5 * ml.errors[j]
    assert result.draws[name].std() == pytest.approx(ml.errors[j], rel=0.2)


def test_crossing_components_are_numbered_by_their_slopes():
    rng = np.random.default_rng(1)
    x = rng.normal(size=300)
    data = {"x": x - x.mean(), "y": rng.choice([-2, 2], 300) * (x - x.mean()) + rng.normal(0, 0.5, 300)}
    result = fit("y ~ x", data, family=families.Mixture(), bayes=BAYES)
    slopes = result.draws[["x_1", "x_2"]]
    assert (abs(slopes.mean() - [-2, 2]) < 3 * slopes.std()).all() and (slopes.std() < 0.06).all()
    assert result.tables["ModelInfo"].loc["Components Ordered By", "Value"] == "x"


def test_a_prior_for_the_printed_scale_of_a_gamma_model():
    data, near_ten = {"y": np.random.default_rng(1).gamma(10, 1, 40)}, priors.Gamma(shape=100, rate=10)
    with pytest.raises(ModelError, match="precisionprior"):
        fit("y ~ 1", data, family="gamma", link="log", bayes=BAYES | dict(scaleprior=near_ten))
    result = fit("y ~ 1", data, family="gamma", link="log", bayes=BAYES | dict(prior={"Scale": near_ten}))
    assert 9 < (1 / result.draws["Dispersion"]).mean() < 12
    assert fit("y ~ 1", data, family="gamma", bayes=BAYES | dict(scaleprior=priors.HalfNormal(sd=1))).converged


def test_logs_are_not_summed():
    births = datasets.load("birthwt")
    with pytest.raises(ModelError, match="not a total of the data"):
        fit("np.log(bwt) ~ smoke", births, bayes=BAYES).predict(total=True)
    total = fit("I(bwt / 1000) ~ smoke", births, bayes=BAYES).predict(total=True, draws=True)["Total"]
    assert abs(total.mean() - births.bwt.sum() / 1000) < 4 * total.std() / len(total) ** 0.5


def test_mcmc_takes_the_whole_of_a_borrowed_mixture():
    studies = pd.DataFrame({"study": list("ABC"), "r": [23, 12, 19], "n": [107, 44, 51]})
    stated = BAYES | dict(coeffprior=priors.Normal(sd=2), groupprior=priors.HalfNormal(sd=1))
    borrowed = fit("r/n ~ 1 + (1 | study)", studies, family="binomial", bayes=stated).as_prior()
    own = mcmc(lambda b: 6 * b[0] - 20 * np.logaddexp(0, b[0]), {"b": borrowed}, BAYES).posterior.prior
    usual = fit("r/n ~ 1", {"r": [6], "n": [20]}, family="binomial", bayes=BAYES | dict(coeffprior=borrowed))
    grid = np.linspace(-4, 2, 7)[:, None]
    np.testing.assert_allclose(own.log_density(grid), usual.posterior.prior.log_density(grid))


def test_a_normal_prior_under_a_hazards_name_is_on_the_hazard():
    data = {"t": np.random.default_rng(1).exponential(12, 80), "e": np.ones(80)}
    prior = {"Lambda1": priors.Normal(0.1, sd=0.01)}
    result = fit("Surv(t, e) ~ 1", data, family=families.Piecewise(1), bayes=BAYES | dict(prior=prior))
    grid = np.linspace(0.03, 0.2, 2000)
    weights = special.softmax(80 * np.log(grid) - grid * data["t"].sum() - (grid - 0.1) ** 2 / 2e-4)
    mean = weights @ grid
    assert_agrees(result.draws["Lambda1"].to_numpy(), mean, np.sqrt(weights @ (grid - mean) ** 2))


def test_an_aliased_column_with_no_prior_of_its_own_is_left_out():
    data = pd.DataFrame({"arm": np.arange(20) % 2, "y": np.random.default_rng(1).normal(size=20)})
    bayes = BAYES | dict(coeffprior={"arm": priors.Normal(sd=5)})
    assert "dose" not in fit("y ~ arm + dose", data.assign(dose=10 * data.arm), bayes=bayes).draws


def test_aliased_columns_that_leave_no_usable_posterior_are_refused():
    x = np.arange(-3.0, 4.0)
    heavy = {"Intercept": priors.Uniform(), "x": priors.Normal(sd=1), "twice": priors.Cauchy(scale=1)}
    with pytest.raises(ModelError, match="heavy-tailed"):
        fit("y ~ x + twice", {"x": x, "twice": 2 * x, "y": x > 0}, family="binomial", bayes=dict(coeffprior=heavy))
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(6, 9))).add_prefix("x")
    with pytest.raises(ModelError, match="inverse gamma"):
        fit("x0 ~ .", wide, bayes=dict(coeffprior=priors.Normal(sd=1), dispersionprior=priors.Exponential(rate=1)))


def test_a_flat_jeffreys_prior_goes_with_random_effects():
    sleep = datasets.load("sleepstudy")
    result = fit("Reaction ~ Days + (1 | Subject)", sleep, bayes=BAYES | dict(coeffprior="jeffreys"))
    assert result.posterior.prior.improper[:2].all() and result.converged


def test_a_refit_changes_only_the_priors_that_it_names():
    stated = {"smoke": priors.Normal(sd=100), "Dispersion": priors.InverseGamma(shape=500, scale=1e9)}
    result = fit("bwt ~ smoke", datasets.load("birthwt"), bayes=BAYES | dict(prior=stated))
    changes = {"same": dict(prior={"smoke": stated["smoke"]}), "default": dict(prior={"Dispersion": None})}
    means = result.sensitivity(changes, parameters="Dispersion")["Mean(Dispersion)"]
    assert means["same"] > 1.5e6 and means["default"] < 0.6e6


def test_a_heavy_tail_along_aliased_columns_has_no_mean():
    x = np.arange(12.0)
    data, bayes = {"x": x, "twice": 2 * x, "y": np.sin(x)}, dict(coeffprior={"twice": priors.Cauchy(scale=1)})
    posterior = fit("y ~ x + twice", data, bayes=BAYES | bayes).posterior
    indices = posterior.model.tail_indices(posterior.prior)
    assert indices["x"] == indices["twice"] == 1 < indices["Intercept"]


@pytest.mark.parametrize("name", ["flags.csv", "flags.xlsx"])
def test_a_flag_in_a_file_keeps_its_blank_rows(name, tmp_path):
    data = pd.DataFrame({"y": np.arange(12.0) % 5, "FL": ["Y", "", ""] * 4})
    (data.to_csv if name.endswith("csv") else data.to_excel)(tmp_path / name, index=False)
    tables = [fit("y ~ FL", source).tables["ParameterEstimates"] for source in (data, tmp_path / name)]
    pd.testing.assert_frame_equal(*tables)
    assert len(fit("y ~ 1", tmp_path / name, by="FL")) == 2


def test_a_fit_without_its_rows_can_be_saved_again(tmp_path):
    result, path = fit("bwt ~ age", datasets.load("birthwt"), bayes=BAYES), tmp_path / "fit.bayesreg"
    result.save(path, data=False)
    load(path).save(path)
    pd.testing.assert_frame_equal(load(path).predict({"age": [30]}), result.predict({"age": [30]}))
