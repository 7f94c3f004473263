"""The conditions of the AC-DC convergence theorems, and what samples can say about them."""
