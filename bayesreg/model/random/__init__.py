"""Random effects and frailties, for any regression."""
