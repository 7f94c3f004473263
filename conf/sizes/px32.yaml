# The operators scaled to 32x32 images.
factor: 2
std: 1.0
kernel_size: 9
