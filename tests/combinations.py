"""The axes that test_combinations.py crosses: models, ways to fit them, and what can be asked of a result."""

import functools

import cloudpickle
import numpy as np
import pandas as pd
from scipy import special

import bayesreg
from bayesreg import fit, priors
from bayesreg.families import AFT, Choice, Cox, Mixture, Piecewise

SHORT = dict(seed=1, nbi=100, nmc=200, progress=False)


def simulated(n=120):
    rng = np.random.default_rng(7)
    row = np.arange(n)
    x, arm, site = rng.normal(size=n) / 2, rng.choice(["a", "b"], n), row // 3 % 8
    eta = 0.5 * x + 0.3 * (arm == "b") + rng.normal(size=8)[site] / 3
    high, trials, time = rng.random(n) < 0.4, rng.integers(5, 12, n), rng.weibull(1.5, n) * np.exp(-eta)
    stop = rng.exponential(4, n)
    utility = (eta + rng.gumbel(size=n)).reshape(-1, 3)
    columns = dict(
        x=x, arm=arm, site=site, n=trials, set=row // 3, half=row // 3 % 5 % 2, o=rng.uniform(0, 0.1, n),
        w=rng.uniform(0.5, 2, n), f=np.repeat(rng.integers(1, 4, n // 3), 3), s=rng.uniform(0.5, 1, n),
        real=rng.normal(eta), two=rng.normal(eta + 6 * high), positive=rng.gamma(6, np.exp(eta / 2) / 6),
        count=rng.negative_binomial(3, 3 / (3 + 3 * np.exp(eta))), zeros=rng.poisson(4 * np.exp(eta)) * ~high,
        counts=rng.poisson(np.exp(eta + 2.5 * high)), binary=(rng.random(n) < special.expit(eta)).astype(int),
        r=rng.binomial(trials, special.expit(eta + rng.normal(size=n) / 2)),
        t=np.ceil(20 * np.minimum(time, stop)) / 20, dead=(time < stop).astype(int),
        chosen=(utility == utility.max(axis=1, keepdims=True)).ravel().astype(int),
    )  # fmt: skip
    return pd.DataFrame(columns).assign(entry=lambda d: d.t * rng.uniform(0, 0.5, n), late=lambda d: 1.3 * d.t)


DATA = simulated()
NEW = DATA[:6]

MODELS = {
    "normal": ("real", "normal"),
    "gamma": ("positive", "gamma"),
    "igaussian": ("positive", "igaussian"),
    "binary": ("binary", "binomial"),
    "binomial": ("r/n", "binomial"),
    "betabinomial": ("r/n", "betabinomial"),
    "poisson": ("count", "poisson"),
    "geometric": ("count", "geometric"),
    "negbin": ("count", "negbin"),
    "zip": ("zeros", "zip"),
    "zinb": ("zeros", "zinb"),
    "normal mixture": ("two", Mixture("normal", 2)),
    "poisson mixture": ("counts", Mixture("poisson", 2)),
    "choice": ("chosen", Choice(set="set")),
    "cox": ("Surv(t, dead)", "cox"),
    "cox efron": ("Surv(entry, t, dead)", Cox(ties="efron")),
    "cox discrete": ("Surv(t, dead)", Cox(ties="discrete")),
    "cox exact": ("Surv(t, dead)", Cox(ties="exact")),
    "piecewise": ("Surv(t, dead)", Piecewise(intervals=3)),
    "weibull": ("Surv(t, dead)", "weibull"),
    "exponential": ("Surv(t, dead)", "exponential"),
    "lognormal": ("Interval(t, late)", "lognormal"),
    "loglogistic": ("Surv(t, dead)", "loglogistic"),
    "gengamma": ("Surv(t, dead)", "gengamma"),
    "logistic times": ("Surv(t, dead)", AFT("logistic")),
}

TIGHT = priors.Normal(mean=0.1, sd=0.05)
VARIANTS = {
    "plain": {},
    "weight": dict(weight="w"),
    "freq": dict(freq="f"),
    "se": dict(se="s"),
    "link": dict(link="sqrt"),
    "ref": dict(ref="last"),
    "offset": dict(terms="offset(o)"),
    "strata": dict(terms="strata(half)"),
    "groups": dict(terms="(1 | site)"),
    "slopes": dict(terms="(0 + x | site)"),
    "coeffprior": dict(bayes=dict(coeffprior={"x": TIGHT})),
    "jeffreys": dict(bayes=dict(coeffprior="jeffreys")),
    "heavy prior": dict(bayes=dict(coeffprior=priors.StudentT(df=3, scale=0.5))),
    "bounded prior": dict(bayes=dict(coeffprior={"x": priors.Uniform(lower=0.0, upper=0.2)})),
    "mixture prior": dict(bayes=dict(coeffprior={"x": priors.Mixture([TIGHT, priors.Normal(sd=2)])})),
    "dispersionprior": dict(bayes=dict(dispersionprior=priors.InverseGamma(shape=30, scale=20))),
    "scaleprior": dict(bayes=dict(scaleprior=priors.Gamma(shape=30, rate=30))),
    "precisionprior": dict(bayes=dict(precisionprior=priors.Gamma(shape=30, rate=30))),
    "groupprior": dict(bayes=dict(groupprior=priors.HalfNormal(sd=0.05))),
    "hazardprior": dict(bayes=dict(hazardprior=priors.Gamma(shape=30, rate=30))),
    "shapeprior": dict(bayes=dict(shapeprior=priors.Normal(mean=1, sd=0.1))),
    "weightprior": dict(bayes=dict(weightprior=priors.Beta(30, 30))),
    **{name: dict(bayes=dict(sampling=name)) for name in ("conjugate", "gamerman", "ars", "im", "rwm", "hmc")},
    "chains": dict(bayes=dict(nchain=2, thin=2, keep_burnin=True)),
    "initialmle": dict(bayes=dict(initialmle=True)),
    "likelihood": dict(sampled=False),
    "by": dict(by="half"),
}


def fitted(model, *variants, data=DATA, **bayes):
    """The model with each of the variants, and any more options of the bayes block."""
    (left, family), terms, arguments, bayes = MODELS[model], ["x", "arm"], {}, SHORT | bayes
    for variant in variants:
        arguments |= VARIANTS[variant]
        terms += [arguments.pop("terms")] if "terms" in arguments else []
        bayes |= arguments.pop("bayes", {})
    bayes = bayes if arguments.pop("sampled", True) else None
    return fit(f"{left} ~ {' + '.join(terms)}", data, family=family, bayes=bayes, **arguments)


def two_means(a, b):
    return -0.5 * ((a - 1) ** 2 + (a - b) ** 2)


OTHERS = {
    "mcmc": functools.partial(bayesreg.mcmc, two_means, {"a": priors.Normal(sd=3), "b": priors.Normal(sd=3)}),
    "proportion": functools.partial(bayesreg.proportion, 7, 20, priors.Beta(2, 2)),
    "normal_means": functools.partial(bayesreg.normal_means, DATA.two[:12], DATA.s[:12]),
}


def condition(result):
    return f"`{next(iter(result.chains))}` > 0.3"


def reloaded(result, folder):
    result.save(folder / "fit.bayesreg")
    return bayesreg.load(folder / "fit.bayesreg")


METHODS = {
    "print": lambda r, _: str(r),
    "prob": lambda r, _: r.prob(condition(r), mcse=0.03),
    "predict": lambda r, _: r.predict(),
    "predict link": lambda r, _: r.predict(NEW, "link"),
    "predict response": lambda r, _: r.predict(kind="response", total="arm"),
    "predict new groups": lambda r, _: r.predict(NEW, "response", effects="new"),
    "contrast": lambda r, _: r.contrast("arm"),
    "contrast ratio": lambda r, _: r.contrast("x", "ratio", units=0.1),
    "odds_ratios": lambda r, _: r.odds_ratios("arm"),
    "hazard_ratios": lambda r, _: r.hazard_ratios("arm"),
    "time_ratios": lambda r, _: r.time_ratios("x"),
    "survival": lambda r, _: r.survival(NEW, [0.3, 1]),
    "rmst": lambda r, _: r.rmst(NEW, 1),
    "effects": lambda r, _: r.effects(),
    "memberships": lambda r, _: r.memberships(),
    "shares": lambda r, _: r.shares("arm"),
    "check": lambda r, _: r.check(),
    "loo": lambda r, _: r.loo(),
    "cpo": lambda r, _: r.cpo(),
    "marginal_likelihood": lambda r, _: r.marginal_likelihood(),
    "sensitivity": lambda r, _: r.sensitivity(k=False),
    "refit": lambda r, _: r.sensitivity({"tight": dict(coeffprior={"x": TIGHT})}, condition(r)),
    "tipping_point": lambda r, _: r.tipping_point(condition(r), 0.5, values=[0.2, 1]),
    "as_prior": lambda r, _: r.as_prior(0.5),
    "clone": lambda r, _: r.clone(2),
    "extend": lambda r, _: r.extend(30).outpost,
    "derive": lambda r, _: r.derive(above=condition(r)).tables["PostSummaries"],
    "compare": lambda r, _: bayesreg.compare({"one": r, "other": r}),
    "summarize": lambda r, _: bayesreg.summarize(r, diagnostics="all").tables["PostSummaries"],
    "pickle": lambda r, _: cloudpickle.loads(cloudpickle.dumps(r)).tables["ModelInfo"],
    "load": lambda r, folder: reloaded(r, folder).tables["ModelInfo"],
}
EXPORTS = {
    "to_arviz": lambda r, _: r.to_arviz(),
    "to_html": lambda r, folder: r.to_html(folder / "report.html"),
}
"""These are apart, as they are far slower."""
