"""Image, mask and kernel files, and the datasets made of them."""
