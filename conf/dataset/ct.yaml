name: ct
_target_: acdc_exp.data.ct.slices
path: null  # a directory of DICOM, 16-bit PNG or .npy files; null: synthetic phantoms
split: all  # train or test: the first or the second half of the patients
window: [-1024, 1024]  # the Hounsfield units that become black and white
offset: 1024  # a PNG stores Hounsfield units plus this
size: null
start: 0
limit: null
