"""Numba plumbing, and the arithmetic that compiled kernels share."""
