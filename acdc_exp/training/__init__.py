"""Training a prior on a directory of images."""
