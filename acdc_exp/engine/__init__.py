"""The only code that runs a method on a problem."""
