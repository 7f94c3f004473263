"""Priors as denoisers: D(x, sigma) = E[x0 | x0 + sigma·n = x], on images in [-1, 1]."""
