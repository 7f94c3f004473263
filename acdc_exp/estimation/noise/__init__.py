"""Estimating noise from the measured image alone."""
