# Scores the images that another program has made. export=true gives it the measurements.
name: files
_target_: acdc_exp.runs.external_results.Files
path: null
