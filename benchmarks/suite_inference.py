"""What follows a fit: prediction, checks, LOO, marginal likelihoods and prior sensitivity."""

import functools

import numpy as np
import pandas as pd

from bayesreg import fit, priors

from .measure import in_new_process, warm

PREDICT = """
import time
from benchmarks.suite_inference import logistic, patients
result, new = logistic(), patients(100_000)
start = time.perf_counter()
result.predict(new)
print(time.perf_counter() - start)
"""


def patients(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"trt": rng.integers(2, size=n), "age": rng.normal(size=n), "score": rng.normal(size=n)})
    eta = 0.4 * data.age + 0.3 * data.score - 0.25 * data.trt
    time, limit = rng.exponential(np.exp(-eta)), rng.uniform(0, 3, n)
    return data.assign(y=rng.logistic(size=n) < eta, time=np.minimum(time, limit), event=time < limit)


def fitted(response: str, family: str):
    bayes = dict(seed=1, coeffprior=priors.Normal(sd=2))
    return fit(f"{response} ~ trt + age + score", patients(600), family=family, bayes=bayes)


logistic = functools.partial(fitted, "y", "binomial")
cox = functools.partial(fitted, "Surv(time, event)", "cox")
FIVE = {f"SD {sd}": dict(coeffprior={"trt": priors.Normal(sd=sd)}) for sd in (0.05, 0.1, 0.2, 0.5, 2)}


def row(model, call, target: str = "") -> dict[str, str]:
    result = model()
    seconds = warm(lambda: call(result.derive()))[1]  # `derive` gives a copy with nothing cached.
    return {"Seconds": f"{seconds:.3g}", "Peak memory, GB": "", "Target": target}


def prediction() -> dict[str, str]:
    printed, _, memory = in_new_process(PREDICT)
    return {"Seconds": f"{float(printed):.3g}", "Peak memory, GB": f"{memory:.2f}", "Target": "1 GB"}


WORKLOADS = {
    "five priors, Cox, 600 rows": lambda: row(cox, lambda r: r.sensitivity(FIVE, prob="trt < 0"), "1 s"),
    "sensitivity by parameter, logistic, 600 rows": lambda: row(logistic, lambda r: r.sensitivity()),
    "contrast, logistic, 600 rows": lambda: row(logistic, lambda r: r.contrast("trt")),
    "check, logistic, 600 rows": lambda: row(logistic, lambda r: r.check()),
    "LOO, logistic, 600 rows": lambda: row(logistic, lambda r: r.loo()),
    "marginal likelihood, logistic, 600 rows": lambda: row(logistic, lambda r: r.marginal_likelihood()),
    "probability to 0.001, logistic, 600 rows": lambda: row(logistic, lambda r: r.prob("trt < -0.2", mcse=0.001)),
    "predict 100,000 rows from 10,000 draws": prediction,
}
