"""Log posteriors in the form that samplers take: unconstrained, whitened, and compiled."""
