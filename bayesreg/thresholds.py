"""The judgements that more than one part of the package makes, each with its reason.

A number that only tunes one algorithm is named beside that algorithm. Limits on size are in `runtime/limits.py`.
"""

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
