"""Responses that come from one of several distributions, without a record of which."""
