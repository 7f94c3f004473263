name: mri
_target_: acdc_exp.tasks.mri.MagneticResonance
noise_std: {default: 0.02, restore: auto}  # of the real part, for a magnitude from 0 to 2. mode=restore: in the file's units
acceleration: 4  # keep every n-th column, and the central ones
centre: 24
pattern: regular  # random, or variable: denser near the centre
coils: 8  # that are simulated for an image
maps: null  # a file of coil maps, instead of ESPIRiT's
