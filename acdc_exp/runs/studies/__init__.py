"""The experiments of Pritchard and Parhi."""
