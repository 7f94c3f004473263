name: folder
_target_: acdc_exp.data.datasets.folder
path: null
size: null  # shorter side, then the central square; null: as stored
start: 0
limit: null
