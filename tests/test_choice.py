"""The conditional logit, with and without random coefficients."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_agrees, errors_off, quadrature

from bayesreg import ModelError, ModelWarning, datasets, fit, priors
from bayesreg.families import Choice
from bayesreg.targets.likelihood import DERIVATIVES, SCORE

TRAVEL = datasets.load("travel").assign(choice=lambda frame: frame.choice == "yes")
FORMULA, BY_PERSON = "choice ~ mode + wait + gcost", Choice("individual")


@functools.cache
def travel():
    return fit(FORMULA, TRAVEL, family=BY_PERSON, ref={"mode": "car"}, bayes=dict(seed=1, nmc=2000))


def test_maximum_likelihood_agrees_with_r():
    # survival::clogit(choice == "yes" ~ relevel(factor(mode), "car") + wait + gcost + strata(individual), travel)
    table = travel().tables["ParameterEstimates"].loc[["mode[T.air]", "wait"], ["Estimate", "StdErr"]]
    np.testing.assert_allclose(table, [[5.776359, 0.655919], [-0.097091, 0.010435]], atol=2e-6)


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 6), min_size=2, max_size=9), st.sampled_from([0.3, -2.0, 400.0]))
def test_likelihood_for_ragged_and_shuffled_sets(sizes, beta):
    rng, sizes = np.random.default_rng(len(sizes)), [*sizes, 3]
    sets = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame(
        {"set": sets, "x": rng.normal(size=len(sets)), "f": 1 + sets % 3, "o": rng.normal(size=len(sets))}
    )
    data = data.assign(y=~data.set.duplicated()).sample(frac=1, random_state=1)
    model = fit("y ~ x + offset(o)", data, family=Choice("set"), freq="f").model
    log_p = (beta * data.x + data.o).groupby(data.set).transform(special.log_softmax)
    assert model.loglike(np.array([beta])) == pytest.approx((data.f * log_p)[data.y].sum(), rel=1e-9, abs=1e-9)
    some = slice(1, 4)
    np.testing.assert_allclose(
        model.predictive.linear_predictor(np.array([[beta]]), model.design.rows(), some)[0], log_p.iloc[some], atol=1e-9
    )
    out = model.likelihood.kernel.evaluate(
        model.fixed.columns.offset + model.fixed.columns.matrix[:, 0] * beta, np.zeros(0), DERIVATIVES
    )[1]
    np.testing.assert_allclose(out[SCORE], (data.f * (data.y - np.exp(log_p))).iloc[model.likelihood.rows], atol=1e-9)


def panel():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(8, 6, 3))
    chosen = (x * rng.normal(-1, 1, (8, 1, 1)) + rng.gumbel(size=x.shape)).argmax(axis=2)
    subject, task, _ = np.indices(x.shape)
    columns = {"subject": subject, "task": task, "price": x + 100 * task, "y": np.eye(3)[chosen]}
    return x, chosen, pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@functools.cache
def mixed_logit():
    data = panel()[2].assign(set=lambda d: 6 * d.subject + d.task)
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=2), groupprior=priors.HalfNormal(sd=1))
    return fit("y ~ price + (price | subject)", data, family=Choice("set"), bayes=bayes)


def test_random_coefficient_against_quadrature():
    (x, chosen, _), result = panel(), mixed_logit()
    slopes = np.linspace(-25, 25, 2001)
    log_p = special.log_softmax(x[..., None] * slopes, axis=2)
    own = np.exp(np.take_along_axis(log_p, chosen[..., None, None], axis=2).sum(axis=(1, 2)))
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def log_density(mean, sd):
        each = [np.log(np.interp(mean[..., None] + sd[..., None] * nodes, slopes, row) @ weights) for row in own]
        return sum(each) + stats.norm.logpdf(mean, 0, 2) + stats.norm.logpdf(sd)

    exact = quadrature(log_density, np.linspace(-5, 3, 100), np.arange(0.02, 5, 0.04))
    assert list(result.chains) == ["price", "sd(price|subject)"]
    for draws, moments in zip(result.chains.values(), exact):
        assert_agrees(draws[0], *moments)
    np.testing.assert_allclose(result.predict(total=True, effects="new", draws=True), 48)


def test_shares_for_new_subjects_are_the_populations():
    result, new = mixed_logit(), pd.DataFrame({"set": 0, "brand": list("abc"), "price": [0.0, 1, 3]})
    mean, sd = (result.outpost[name].to_numpy()[:200, None] for name in ("price", "sd(price|subject)"))
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    exact = special.softmax(np.multiply.outer(new.price.to_numpy(), mean + sd * nodes), axis=0) @ weights
    shares = result.shares("brand", new, effects="new", draws=True)
    np.testing.assert_allclose(shares[:200], exact.T / weights.sum(), atol=5e-4)
    with pytest.warns(ModelWarning, match="new groups: 3 of 3"):
        np.testing.assert_allclose(result.shares("brand", new.assign(subject=99), draws=True), shares)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_a_set_belongs_to_one_subject():
    data = panel()[2].assign(set=lambda d: 6 * d.subject + d.task, brand=np.arange(144) % 3)
    with pytest.raises(ModelError, match="belongs to one subject, but has several where set = 0"):
        mixed_logit().shares("brand", data.assign(set=data.task))
    mislabelled = data.assign(subject=data.subject.mask(data.index == 4, 7))
    for term in ("(price | subject)", "(1 | subject)"):
        with pytest.raises(ModelError, match="several where set = 1"):
            fit(f"y ~ price + {term}", mislabelled, family=Choice("set"), bayes=True)
    brands = fit("y ~ price + (1 | brand)", data, family=Choice("set"), bayes=dict(seed=1, nmc=200, nbi=100))
    assert brands.shares("brand", data).Mean.sum() == pytest.approx(1)


def test_a_missing_attribute_leaves_its_whole_set_missing():
    new = TRAVEL.head(8).assign(wait=lambda d: d.wait.mask(d.index == 1))
    with pytest.warns(ModelWarning, match="missing in the choice set of rows 0, 1, 2, 3"):
        assert travel().predict(new).P50.isna().tolist() == [True] * 4 + [False] * 4
    with pytest.warns(ModelWarning, match="a predictor is missing"):
        assert travel().shares("mode", new).P50.isna().all()


def test_batches_of_sets_share_no_noise():
    first, second = (travel().predict(TRAVEL.head(4).assign(individual=k), "response", draws=True) for k in (1, 2))
    p = travel().predict(TRAVEL.head(4), draws=True)[3]
    assert errors_off((first[3] - p) * (second[3] - p), 0) < 4.5


def test_shares_are_mean_probabilities():
    result, new = travel(), TRAVEL[TRAVEL["mode"] != "bus"].drop(columns="choice").sample(frac=1, random_state=1)
    observed = TRAVEL.groupby("mode").choice.mean()
    np.testing.assert_allclose(result.shares("mode").Mean[observed.index], observed, atol=0.005)
    beta = result.outpost.iloc[0]
    utility = new["mode"].map(lambda m: beta.get(f"mode[T.{m}]", 0.0)) + beta.wait * new.wait + beta.gcost * new.gcost
    expected = utility.groupby(new.individual).transform(special.softmax).groupby(new["mode"]).mean()
    np.testing.assert_allclose(result.shares("mode", new, draws=True).iloc[0][expected.index], expected)
    widths = [bar.get_width() for bar in result.plot("shares", by="mode").axes[0].patches]
    assert sum(widths) == pytest.approx(1)


def test_each_simulated_set_has_one_choice():
    new = TRAVEL.head(40).sort_values("mode")
    chosen = travel().predict(new, kind="response", draws=True)
    assert (chosen.T.groupby(new.individual).sum() == 1).all(axis=None)
    assert errors_off(chosen[3], travel().predict(new).Mean[3]) < 4.5


def test_a_perfect_predictor_needs_a_prior():
    data = TRAVEL.assign(hint=TRAVEL.choice * (TRAVEL.individual < 20))
    with pytest.warns(ModelWarning, match="prior decides the size of hint"):
        fit("choice ~ wait + hint", data, family=BY_PERSON, bayes=dict(seed=1))
    with pytest.raises(ModelError, match="no posterior under a uniform prior for hint"):
        fit("choice ~ wait + hint", data, family=BY_PERSON, bayes=dict(coeffprior="uniform"))


def test_what_cancels_or_is_missing_is_reported():
    with pytest.warns(ModelWarning, match="Aliased.*income"):
        fit("choice ~ wait + income", TRAVEL, family=BY_PERSON)
    with pytest.warns(ModelWarning, match="unavailable, in 1 choice set"):
        fit(FORMULA, TRAVEL.assign(wait=TRAVEL.wait.mask(TRAVEL.index == 0)), family=BY_PERSON)


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        (FORMULA, dict(choice=TRAVEL.choice | (TRAVEL.index == 4)), {}, "several where individual = 2"),
        (FORMULA, dict(choice=TRAVEL.choice & (TRAVEL.individual != 7)), {}, "none where individual = 7"),
        (FORMULA, dict(wait=TRAVEL.wait.mask(TRAVEL.index == 3)), {}, "none where individual = 1.*Missing wait"),
        (FORMULA, dict(f=1 + TRAVEL.index % 2), dict(freq="f"), "whole choice set"),
        (FORMULA, {}, dict(weight="size"), "no strata"),
        (FORMULA + " + (1 | individual)", {}, {}, "cancels"),
    ],
)
def test_refusals(formula, changes, options, message):
    with pytest.raises(ModelError, match=message):
        fit(formula, TRAVEL.assign(**changes), family=BY_PERSON, **options)
