"""Cross-validation and the marginal likelihood."""
