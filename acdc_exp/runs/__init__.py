"""One file per mode, and what they share: the run directory, metrics and W&B."""
