"""Published results: a SAS listing's Cox model, and the BUGS examples' beetles."""

import numpy as np
import pytest
from support import assert_agrees, value

from bayesreg import fit, priors

# Bliss (1935): beetles killed by carbon disulphide.
DOSE = np.array([1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839])
BEETLES = {"x": DOSE - DOSE.mean(), "r": [6, 13, 18, 28, 52, 53, 61, 60], "n": [59, 60, 62, 56, 63, 59, 62, 60]}
# Pike (1966): days to death in two groups of rats. The last two of each group are censored.
DAYS = [
    [143, 164, 188, 188, 190, 192, 206, 209, 213, 216, 220, 227, 230, 234, 246, 265, 304, 216, 244],
    [142, 156, 163, 198, 205, 232, 232, 233, 233, 233, 233, 239, 240, 261, 280, 280, 296, 296, 323, 204, 344],
]
RATS = {"days": DAYS[0] + DAYS[1], "dead": [1] * 17 + [0, 0] + [1] * 19 + [0, 0], "group": [0] * 19 + [1] * 21}


@pytest.mark.parametrize(
    "link, slope", [("logit", (34.3, 2.904, 0.03)), ("probit", (19.81, 1.485, 0.03)), ("cloglog", (22.11, 1.775, 0.02))]
)
def test_beetles(link, slope):
    bayes = dict(seed=1, coeffprior=priors.Normal(var=1000))
    assert_agrees(fit("r/n ~ x", BEETLES, family="binomial", link=link, bayes=bayes).outpost["x"], *slope)


def test_rats():
    result = fit("days*dead(0) ~ group", RATS, family="cox", bayes=dict(seed=1))
    printed = result.tables["ParameterEstimates"].loc["group", ["Estimate", "StdErr"]].astype(float)
    np.testing.assert_allclose(printed, [-0.59590, 0.34840], atol=5e-5)
    assert value(result, "FitStatistics", "DIC") == pytest.approx(203.5, abs=0.2)
