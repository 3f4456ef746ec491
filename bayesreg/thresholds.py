"""The package's judgements, each with its reason: what is weak, negligible, converged or good enough.

Loop tolerances, block sizes and step sizes are named beside their algorithms. Limits on size are in
`runtime/limits.py`. No threshold of a sampler affects what it draws from, only how well it mixes.
"""

# Priors, and what is too small to matter

WEAK_SD = 3.0
"""Of a weak default prior, in the predictor's units. On the logit scale it covers probabilities of 0.003 to 0.997."""
WEAK_UTILITY_SD = 5.0
"""The same for a change in utility of one SD within choice sets, which is often far larger than a log odds ratio."""
LEVEL_TAIL = 0.05
"""A density of a log that falls more slowly than this spreads over more powers of ten than a number can hold."""
NEGLIGIBLE_MASS = 1e-4
"""A part of the posterior that a chain of the default length would visit about once."""
MATERIAL_SHIFT = 0.5
"""In standard errors. A bias of this size takes the coverage of a 95% interval down to 92%."""
VAGUE_GAMMA = 0.01
"""A gamma prior whose shape and rate are at most this is meant to stand for 1 / x."""

# When chains have converged

MOST_RHAT, LEAST_ESS = 1.01, 400
"""The limits that Vehtari and others (2021) recommend."""
FEW = 50
"""Those limits hold for each of this many quantities. Of more, one in this many may miss them by chance."""
PLAINLY_ENOUGH_ESS, PLAINLY_ENOUGH_EFFECTS_ESS = 2.5 * LEAST_ESS, 2 * LEAST_ESS
"""A batch-means ESS above this, of a parameter or of every random effect, spares the exact measures. The margin is
for its noise."""
QUICK_ESS_MARGIN = 1.4
"""The same margin where an ESS only chooses between samplers, and no verdict rests on it."""
ALIKE_QUARTERS, ALIKE_HALVES = 0.006, 0.005
"""The share of variance between those parts of chains under which R-hat is safe. It reaches its limit at about 0.02."""
DIVERGENT_ENERGY = 4.0
"""A path whose energy ranges over more than this would be accepted under 2% of the time, and needs finer steps."""

# When draws show that a moment is infinite

NO_MEAN_SHAPE, NO_SD_SHAPE = 0.8, 0.45
"""Tail shapes. The mean is infinite from 1 and the SD from 0.5, and estimates of a shape scatter below the truth."""
LEAST_DRAWS_FOR_TAILS = 1000
"""With fewer, the 2% of draws in a tail cannot tell its shape."""

# When an independence proposal is good enough. Its efficiency is the ESS per step.

EXCELLENT_EFFICIENCY, GOOD_EFFICIENCY = 0.85, 0.55
"""At the first, adapting would add more noise than it removes. At the second, one more adaptation is the last."""
POOR_EFFICIENCY, MENDED_EFFICIENCY = 0.3, 0.35
"""Under the first the proposal misses some region, and gains components until two pilot runs pass the second."""
MOST_GROWN_DIM = 16
"""In more dimensions, a few added components cannot cover what a proposal misses."""

# When HMC is tuned

HMC_ACCEPTANCE, CAREFUL_HMC_ACCEPTANCE = 0.85, 0.98
"""Rates to tune for: as a rule, and where that diverged or mixed poorly."""
MIXED_CORRELATION, SLOW_CORRELATION, VERY_SLOW_CORRELATION = 0.35, 0.5, 0.7
"""At lag one, where they mean an ESS of about a half, a third and a sixth of the draws. Under the first tuning ends,
over the second paths grow, and over the last they double."""

# The shape of a posterior

TOUCHING_COMPONENTS, SEPARATE_COMPONENTS = 3.0, 6.0
"""Gaps between two components' means, in the gap's SDs: under the first a chain meets 0, over the second never."""
FILLED_COMPONENT, FILLED_PER_COEFFICIENT, SETTLED_LOGIT_SD = 20, 5, 0.3
"""A mixture is near normal if each component has this many observations, and so many more for each coefficient, and
the logits of its weights have SDs under the last. Then no component ever empties and falls back on its prior."""
VISITED_LOG_MASS = -9.0
"""Of a mode beside the main one: about the log of `NEGLIGIBLE_MASS`. A lighter one has no say in the sampler."""
LEAST_ANTIMODE_DIP = 1.0
"""In log density. A chain crosses a shallower dip between two modes unaided."""
FEW_INFORMATIVE_LEVELS = 10
"""Each level whose effect the data bound on both sides thins an SD's tail by one power. With more it is light."""
