"""Maximum likelihood with the random effects integrated out.

The effects are b = root @ u, level by level, where u is standard normal and `root` is a root of the factor's covariance
matrix. The likelihood is smooth in the roots, even where an SD is 0 or a correlation is 1.

| Module | Job |
|---|---|
| `effects` | the effects' model matrix, and its cross products in blocks |
| `elimination` | solving with those blocks, and their determinant and inverse |
| `curvature` | a likelihood's second and third derivatives, from its scores |
| `integrals` | the marginal likelihood and its gradient |
| `coordinates` | the unconstrained parameters, and the printed ones |
| `search` | the maximum, and the information there |
| `fit` | all of these together |
"""
