"""The run directory, its records, and logging to W&B."""
