"""Solvers: generators of states, from a problem, a prior and a noise source."""
