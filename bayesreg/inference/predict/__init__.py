"""Predictions for rows, and the effects and ratios made from them."""
