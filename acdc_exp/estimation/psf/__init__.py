"""Estimating an unknown blur kernel from the blurred image alone."""
