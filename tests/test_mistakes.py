"""Calls that cannot mean what they say are refused, and their innocent neighbours are not."""

import pandas as pd
import pytest

from bayesreg import ModelError, fit, priors

DATA = pd.DataFrame({"r": [2, 5, 7, 9], "n": [10, 12, 11, 14], "x": [0, 0, 1, 1], "w": [1, 2, 2, 1]})
DATA = DATA.assign(share=DATA.n / DATA.n.sum(), grade=pd.Categorical([1, 2, 4, 3]), flag=pd.Categorical([0, 1, 0, 1]))


def binomial(prior=None, **options):
    return fit("r/n ~ x", DATA, family="binomial", bayes=prior and dict(seed=1, coeffprior=prior), **options)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: binomial(weight="n"), "count them again"),
        (lambda: binomial(weight="share"), "count them again"),
        (lambda: binomial(freq="n"), "count them again"),
        (lambda: fit("grade ~ x", DATA), "categorical"),
        (lambda: fit("grade ~ x", DATA, family="poisson"), "categorical"),
        (lambda: fit("Surv(grade, flag) ~ 1", DATA, family="exponential"), "categorical"),
        (lambda: binomial({"Intercept": priors.Beta(11, 32)}), "logit scale"),
        (lambda: binomial({"Intercept": priors.Uniform(0, 1)}, link="probit"), "probit scale"),
        (lambda: binomial({"x": priors.Mixture([priors.Beta(11, 32), priors.Beta(1, 1)])}), "probability"),
        (
            lambda: fit("r ~ x", DATA, family="poisson", bayes={"coeffprior": {"Intercept": priors.Gamma(shape=6)}}),
            "rate",
        ),
    ],
)
def test_refused(call, words):
    with pytest.raises(ModelError, match=words):
        call()


def test_accepted():
    assert binomial(weight="w").tables["NObs"].loc["Used", "Value"] == 4
    assert fit("flag ~ x", DATA, family="binomial").tables["ResponseProfile"]["Frequency"].tolist() == [2, 2]
    assert fit("I(grade.astype(float)) ~ 1", DATA).tables["ParameterEstimates"]["Estimate"].iloc[0] == pytest.approx(
        2.5
    )
    assert binomial({"Intercept": priors.Beta(11, 32)}, link="identity").prob("Intercept < 1") == 1
