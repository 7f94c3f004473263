"""What can be told from a measurement alone."""
