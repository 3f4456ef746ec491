"""Cox models of 100,000 rows, and Weibull and piecewise exponential models beside hand-written NumPyro."""

import functools

import numpy as np
import pandas as pd

from bayesreg import datasets, families, fit

from .measure import against, in_new_process, numpyro_ready, nuts, ours

COLUMNS = [f"x{j}" for j in range(10)]
TERMS = " + ".join(COLUMNS)


def trial(rows: int) -> pd.DataFrame:
    """About 30% censored. `t` has no ties, `days` has many, and `entry` is a late start."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((rows, len(COLUMNS)))
    failure = 1000 * (rng.standard_exponential(rows) * np.exp(-x @ np.linspace(-0.3, 0.3, 10))) ** 0.8
    t = np.minimum(failure, rng.exponential(2500, rows))
    extra = {"days": np.ceil(t), "entry": t * rng.random(rows) ** 3, "site": rng.integers(50, size=rows)}
    return pd.DataFrame(x, columns=COLUMNS).assign(t=t, e=t == failure, **extra)


def cox_row(formula: str, ties: str, rows: int) -> str:
    data, family = trial(rows), families.Cox(ties)
    timed = ours(lambda: fit(formula, data, family=family, bayes=dict(seed=1, progress=False)), repeats=1)
    return f"{timed.seconds} {timed.ess}"


def large_cox(left: str, ties: str = "breslow", more: str = "", target: bool = True) -> dict[str, str]:
    formula = f"{left} ~ {TERMS}{more}"
    code = f"from benchmarks.suite_survival import cox_row; print(cox_row({formula!r}, {ties!r}, 100_000))"
    printed, _, memory = in_new_process(code)
    seconds, ess = map(float, printed.split())
    goal = "5 s, 1 GB" + " (missed)" * (seconds > 5 or memory > 1) if target else ""
    return {"Seconds": f"{seconds:.2f}", "Peak GB": f"{memory:.2f}", "ESS/s": f"{ess / seconds:,.0f}", "Target": goal}


def small_cox(ties: str) -> dict[str, str]:
    formula, data = "Surv(time, status) ~ trt + celltype + karno + diagtime + age + prior", datasets.load("veteran")
    timed = ours(lambda: fit(formula, data, family=families.Cox(ties), bayes=dict(seed=1, progress=False)), repeats=1)
    return {"Seconds": f"{timed.seconds:.3f}", "ESS/s": f"{timed.rate:,.0f}"}


def weibull() -> dict[str, str]:
    numpyro, data = numpyro_ready(), trial(5000)
    import jax.numpy as jnp
    from numpyro import distributions as dist

    x, y, event = data[COLUMNS].to_numpy(), np.log(data.t.to_numpy()), data.e.to_numpy(float)

    def model() -> None:
        beta = numpyro.sample("beta", dist.ImproperUniform(dist.constraints.real, (), (11,)))
        scale = numpyro.sample("scale", dist.Gamma(0.001, 0.001))
        z = (y - y.mean() - beta[0] - x @ beta[1:]) / scale
        numpyro.factor("likelihood", event @ z - event.sum() * jnp.log(scale) - jnp.exp(z).sum())

    def publish(sites: dict) -> dict:
        slopes = {name: sites["beta"][..., j + 1] for j, name in enumerate(COLUMNS)}
        return slopes | {"Intercept": sites["beta"][..., 0] + y.mean(), "Scale": sites["scale"]}

    own = ours(lambda: fit(f"Surv(t, e) ~ {TERMS}", data, family="weibull", bayes=dict(seed=1)))
    return against(own, {"NumPyro": nuts(model, publish, 10_000)}, 5)


def piecewise() -> dict[str, str]:
    numpyro, data = numpyro_ready(), trial(5000)
    import jax.numpy as jnp
    from numpyro import distributions as dist

    formula = f"Surv(t, e) ~ {TERMS}"
    partition = fit(formula, data, family="piecewise").tables["Partition"]
    lower, upper, deaths = partition[["Lower", "Upper", "Events"]].to_numpy().T
    x, rate = data[COLUMNS].to_numpy(), data.e.sum() / data.t.sum()
    exposure, total = rate * np.clip(data[["t"]].to_numpy() - lower, 0, upper - lower), data.e.to_numpy() @ x

    def model() -> None:
        theta = numpyro.sample("theta", dist.ImproperUniform(dist.constraints.real, (), (18,)))
        beta, logs = theta[:10], theta[10:]
        numpyro.factor("likelihood", total @ beta + deaths @ logs - jnp.exp(x @ beta) @ (exposure @ jnp.exp(logs)))

    def publish(sites: dict) -> dict:
        theta = np.moveaxis(sites["theta"], -1, 0)
        return dict(zip([*COLUMNS, *partition.index], [*theta[:10], *(rate * np.exp(theta[10:]))]))

    own = ours(lambda: fit(formula, data, family="piecewise", bayes=dict(seed=1)))
    return against(own, {"NumPyro": nuts(model, publish, 10_000)}, 5)


WORKLOADS = {
    "Cox 100,000 x 10, no ties": functools.partial(large_cox, "Surv(t, e)"),
    "Cox 100,000 x 10, Efron ties": functools.partial(large_cox, "Surv(days, e)", "efron"),
    "Cox 100,000 x 10, 50 strata": functools.partial(large_cox, "Surv(t, e)", more=" + strata(site)"),
    "Cox 100,000 x 10, both": functools.partial(large_cox, "Surv(days, e)", "efron", " + strata(site)"),
    "Cox 100,000 x 10, late entry": functools.partial(large_cox, "Surv(entry, t, e)", target=False),
    **{
        f"Veteran 137 x 8, {ties}": functools.partial(small_cox, ties)
        for ties in ("breslow", "efron", "discrete", "exact")
    },
    "Weibull 5,000 x 11": weibull,
    "Piecewise 5,000 x 10, 8 intervals": piecewise,
}
