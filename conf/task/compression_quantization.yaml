name: compression_quantization
_target_: acdc_exp.tasks.compressed_sensing.QuantisedSensing
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
compression: 8
bits: 3
