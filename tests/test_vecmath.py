"""The compiled elementary functions, against NumPy's and SciPy's."""

import numpy as np
import pytest
from scipy import special, stats

from bayesreg.runtime import linalg, vecmath
from bayesreg.runtime.jit import kernel
from bayesreg.runtime.vecmath import erfcx, exp, expm1, log, log1p, log1p_unit, logistic_tails, normal_tails

EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e-300, 1e308, 709.78, 709.79, -745.1, -746]
RNG = np.random.default_rng(0)
WIDE = np.concatenate(
    [EDGES, RNG.uniform(-750, 750, 5000), RNG.normal(size=5000), np.exp(RNG.uniform(-740, 709, 5000))]
)


@kernel
def everything(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i], out[3, i] = exp(x[i]), expm1(x[i]), log(x[i]), log1p(x[i])
        out[4, i], out[5, i] = log1p_unit(x[i]), erfcx(x[i])
        out[6, i], out[7, i] = logistic_tails(x[i])[2], normal_tails(x[i])[0]


def compiled(row, x):
    out = np.empty((8, len(x)))
    everything(x, out)
    return out[row]


@pytest.mark.parametrize("row, exact", [(0, np.exp), (1, np.expm1), (2, np.log), (3, np.log1p)])
def test_to_a_few_ulp_everywhere(row, exact):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(row, WIDE), exact(WIDE), rtol=4 * 2.0**-52, atol=5e-324)


def test_functions_on_part_of_the_line():
    unit, positive, x = RNG.random(2000), np.exp(RNG.uniform(-20, 20, 2000)), RNG.uniform(-37, 37, 2000)
    np.testing.assert_allclose(compiled(4, unit), np.log1p(unit), rtol=1e-15)
    np.testing.assert_allclose(compiled(5, positive), special.erfcx(positive), rtol=2e-14)
    np.testing.assert_allclose(compiled(6, 19 * x), special.log_expit(19 * x), rtol=1e-15)
    np.testing.assert_allclose(compiled(7, x), stats.norm.logcdf(x), rtol=1e-12)


@pytest.mark.parametrize("r", [1e-8, 0.3, 7.0, 1e4, 1e13])
@pytest.mark.parametrize("y", [0, 1, 5, 400])
def test_log_rising_is_a_sum_of_logs(r, y):
    k = np.arange(y)
    value, slope = vecmath.log_rising(r, float(y))
    assert value == pytest.approx(np.log1p(k / r).sum(), rel=1e-11, abs=1e-12)
    assert r * slope == pytest.approx(-(k / (r + k)).sum(), rel=1e-9, abs=1e-12)


def test_log_gamma_deficit():
    x = np.array([1e-6, 0.2, 1.0, 9.0, 300.0])
    value, slope = vecmath.log_gamma_deficit(x)
    np.testing.assert_allclose(value, x * np.log(x) - x - special.gammaln(x), rtol=1e-11)
    np.testing.assert_allclose(slope, np.log(x) - special.digamma(x), rtol=1e-10)
    assert vecmath.log_gamma_deficit(1e14)[0] == pytest.approx(0.5 * np.log(1e14 / (2 * np.pi)), rel=1e-13)


@pytest.mark.parametrize("size", range(1, 10))
def test_linear_algebra_at_every_remainder(size):
    rows, weights, x = RNG.normal(size=(size, 13)), RNG.random(13), RNG.normal(size=size)
    gram, sums, products, solution = np.zeros((size, size)), np.zeros(13), np.zeros(size), x.copy()
    linalg.add_gram(rows, weights, gram)
    linalg.add_rows(rows, x, sums)
    linalg.add_products(rows, weights, products)
    exact = rows * weights @ rows.T
    np.testing.assert_allclose(gram, np.tril(exact))
    np.testing.assert_allclose(sums, x @ rows)
    np.testing.assert_allclose(products, rows @ weights)
    assert 2 * linalg.cholesky(gram) == pytest.approx(np.linalg.slogdet(exact)[1])
    linalg.solve_lower(gram, solution, 0)
    linalg.solve_upper(gram, solution)
    np.testing.assert_allclose(exact @ solution, x)
