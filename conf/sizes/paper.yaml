# The paper's operators, for 256x256 images.
factor: 4
std: 3.0
kernel_size: 61
