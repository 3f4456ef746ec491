"""Every call on a result, warm, at a usual size and at ten times the rows. Each has 10,000 draws."""

import functools
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesreg
from bayesreg import fit, priors

FOLDER = tempfile.TemporaryDirectory()
RIGHT = "arm + age + site + x1 + x2 + x3"
MODELS = {
    "linear": (f"y ~ {RIGHT}", "normal"),
    "logistic": (f"event ~ {RIGHT}", "binomial"),
    "Cox": (f"Surv(time, event) ~ {RIGHT}", "cox"),
    "Weibull": (f"Surv(time, event) ~ {RIGHT}", "weibull"),
    "grouped": (f"event ~ {RIGHT} + (1 | clinic)", "binomial"),
}


@functools.cache
def patients(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])
    data = data.assign(arm=rng.choice(["active", "placebo"], rows), age=rng.normal(60, 9, rows))
    data = data.assign(site=rng.choice(list("ABCD"), rows), clinic=rng.integers(rows // 20, size=rows))
    eta = 0.4 * data.x1 - 0.3 * (data.arm == "active") + rng.normal(0, 0.4, rows // 20)[data.clinic]
    event = rng.random(rows) < 1 / (1 + np.exp(-eta))
    return data.assign(y=rng.normal(eta), event=event, time=rng.exponential(np.exp(-eta)))


def fitted(model: str, rows: int) -> bayesreg.Result:
    formula, family = MODELS[model]
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=5), progress=False)
    return fit(formula, patients(rows), family=family, bayes=bayes)


def drawn(figure) -> None:
    figure.savefig(Path(FOLDER.name, "figure.png"))
    plt.close("all")


def path(name: str) -> Path:
    return Path(FOLDER.name, name)


CALLS = {
    **{(model, "fit"): None for model in MODELS},
    **{(model, "print"): str for model in MODELS},
    ("logistic", "prob"): lambda r: r.prob("x1 > 0 and age < 0"),
    ("logistic", "all diagnostics"): lambda r: str(bayesreg.summarize(r.outpost, diagnostics="all")),
    ("logistic", "extend(10000)"): lambda r: r.extend(10_000),
    ("logistic", "predict"): lambda r: r.predict(),
    ("logistic", "predict responses"): lambda r: r.predict(kind="response"),
    ("logistic", "contrast"): lambda r: r.contrast("arm"),
    ("logistic", "odds_ratios"): lambda r: r.odds_ratios("site"),
    ("logistic", "check"): lambda r: r.check(),
    ("logistic", "loo"): lambda r: r.loo(),
    ("logistic", "marginal_likelihood"): lambda r: r.marginal_likelihood(),
    ("logistic", "sensitivity"): lambda r: r.sensitivity(),
    ("logistic", "clone"): lambda r: r.clone(k=[1, 4]),
    ("logistic", "plot panel"): lambda r: drawn(r.plot()),
    ("logistic", "plot pairs"): lambda r: drawn(r.plot("pairs")),
    ("logistic", "to_html"): lambda r: r.to_html(path("report.html")),
    ("logistic", "to_excel"): lambda r: r.to_excel(path("tables.xlsx")),
    ("logistic", "to_coda"): lambda r: r.to_coda(path("draws")),
    ("logistic", "to_arviz"): lambda r: r.to_arviz(),
    ("logistic", "save, load, predict"): lambda r: (
        r.save(path("f")),
        bayesreg.load(path("f")).predict(patients(500)[:9]),
    ),
    ("Cox", "hazard_ratios"): lambda r: r.hazard_ratios("site"),
    ("Cox", "survival"): lambda r: r.survival(patients(500)[:2]),
    ("Cox", "rmst"): lambda r: r.rmst(patients(500)[:2], horizon=2),
    ("Cox", "check"): lambda r: r.check(),
    ("Cox", "plot survival"): lambda r: drawn(r.plot("survival")),
    ("Weibull", "loo"): lambda r: r.loo(),
    ("Weibull", "check"): lambda r: r.check(),
    ("grouped", "effects, ranks"): lambda r: bayesreg.ranks(r.effects("clinic", draws=True)),
    ("grouped", "predict totals"): lambda r: r.predict(total="clinic"),
    ("grouped", "plot caterpillar"): lambda r: drawn(r.plot("caterpillar")),
}


def seconds(model: str, call, rows: int) -> str:
    """On a new result, so that nothing is cached in it."""
    start = time.perf_counter()
    result = fitted(model, rows)
    if call:
        start = time.perf_counter()
        call(result)
    return f"{time.perf_counter() - start:.3f}"


def row(model: str, call) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):
        seconds(model, call, 500)
        return {f"{rows:,} rows, s": seconds(model, call, rows) for rows in (500, 5000)}


WORKLOADS = {f"{model}: {name}": functools.partial(row, model, call) for (model, name), call in CALLS.items()}
