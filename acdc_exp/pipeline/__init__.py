"""Restoring a user's measurement: decode, estimate, solve, validate, encode."""
