"""Judging draws in Monte Carlo errors against an exact answer. Nothing here comes from the package."""

import numpy as np


def ess(draws):
    """From the means of 50 batches, and at most the number of draws."""
    x = np.asarray(draws, float)
    batches = x[: len(x) // 50 * 50].reshape(50, -1).mean(axis=1)
    return min(len(x), 50 * x.var() / batches.var(ddof=1))


def errors_off(values, expected, error=0.0):
    """How many Monte Carlo errors the mean of the values is from `expected`, whose own error may be given."""
    x = np.asarray(values, float)
    return abs(x.mean() - expected) / np.hypot(x.std() / np.sqrt(ess(x)), error)


def agrees(draws, mean, sd, error=0.0):
    """Whether the draws mix, and have this mean and SD to within 4.5 Monte Carlo errors."""
    x = np.asarray(draws, float)
    return (
        ess(x) > 200 and errors_off(x, mean, error) < 4.5 and errors_off((x - mean) ** 2, sd**2, 2 * sd * error) < 4.5
    )


def assert_agrees(draws, mean, sd, error=0.0):
    x = np.asarray(draws, float)
    assert agrees(x, mean, sd, error), (
        f"mean {x.mean():.6g} for {mean:.6g}, SD {x.std():.6g} for {sd:.6g}, ESS {ess(x):.0f}"
    )


def quadrature(log_density, *axes):
    """The mean and SD along each axis of a density on an even grid. It gets a broadcastable array for each."""
    grid = np.meshgrid(*axes, indexing="ij", sparse=True)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(log_density(*grid), nan=-np.inf, neginf=-np.inf)
    mass = np.exp(values - values.max())
    mass /= mass.sum()
    means = [(mass * axis).sum() for axis in grid]
    return [(mean, np.sqrt((mass * (axis - mean) ** 2).sum())) for mean, axis in zip(means, grid)]


def value(result, table, row):
    return result.tables[table].loc[row, "Value"]
