"""Models for censored times."""
