name: ct
_target_: acdc_exp.tasks.ct.ComputedTomography
noise_std: {default: 0.05, restore: auto}  # with the operator scaled to a norm of 1. mode=restore: in the file's units
angles: null  # a count, a list or a file, in degrees or radians; null: 200 for every 512 pixels, or as the sinogram has them
arc: null  # over which a count is spread; null: 180, or 360 for a fan or where the sinogram shows that
bins: null  # 400 for every 512 pixels
centre: null  # the bin of the rotation axis, from 0; mode=restore estimates it
source: null  # for a fan: the distance from the axis to the source, in bins
detector: 0  # and to the detector
side: null  # of the result
pixel: null  # its width in bins; null: one bin, as seen at the axis
every: 1  # keep every n-th view
binning: 1  # average this many adjacent bins
axes: null  # of the input, such as [angles,rows,bins]; null: the file's, or inferred from the data
flats: null  # a file of flat fields, for raw counts; null: the input's own, or the air beside the object
darks: null  # a file of dark fields
rings: true  # estimate an offset for each detector bin
