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

# Which sampler runs by default

SMALL_ROWS, SMALL_COEFFICIENTS = 1000, 12
"""Up to this size a model gets SAS's own sampler, which is then fast enough."""
WANTED_EFFICIENCY = 0.2
"""The ESS per iteration at which no other sampler is tried. At the default length it is five times `LEAST_ESS`."""
PASSABLE_ESS, STUCK_ESS = 1.5 * LEAST_ESS, 5
"""The first passes the verdict with room to spare. At the second a chain hardly moves, and no last resort helps."""
LEAST_JUDGED_DRAWS = 200
"""The ESS of a shorter chain says nothing of its sampler."""
FAIR_EFFICIENCY = 0.1
"""Of independence steps. Below it the posterior is too far from normal for samplers that lean on them."""
REPEATED_EFFICIENCY, MOST_INDEPENDENCE_STEPS = 0.5, 8
"""An iteration takes enough independence steps for this efficiency. More than so many would cost as much as HMC."""
MOST_PROPOSED_DIM = 300
"""With more parameters, a pilot run of independence proposals is not worth its time."""
ARS_NANOSECONDS = 3e5
"""The most that a gradient for each parameter may cost, for ARS to be tried before HMC."""
SPARE_NANOSECONDS, MOST_REPEATS = 1e10, 50
"""As a last resort an iteration takes up to so many steps, if that adds no more than a wait of ten seconds."""
CURABLE_DIVERGENCES = 0.02
"""The share of draws up to which smaller steps may cure divergences."""
SLOW_SWEEPS_TIME, WANTED_SWEEPS_TIME = 3.5, 2.5
"""Correlation times. From the first on, an iteration takes more sweeps of a mixture, enough for the second."""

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

NEGLIGIBLE_LOG_MASS = 14.0
"""A mode with this much less log mass than the main one would have under one draw in a million."""
SAME_MODE = 0.3
"""Climbs that end within this many standard deviations of each other have found one mode."""
PRIOR_CONFLICT = 2.0
"""In a prior's own scale. A mode further from its centre is outside its bulk, where the prior may hold another."""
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
