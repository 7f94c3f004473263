"""The theory of MMSE denoisers (Pritchard and Parhi, arXiv 2510.27211): the regulariser that they imply."""
