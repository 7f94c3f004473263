# The operators scaled to 64x64 images.
factor: 2
std: 1.5
kernel_size: 17
