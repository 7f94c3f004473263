# The mean of longer runs of `fast`, each of which shows the prior another flip or turn, in at most 100 calls.
# Phase retrieval searches for longer instead, within the 4510 calls of the paper's schedule.
defaults:
  - fast
  - _self_

name: quality
anneal: {sr: 8, gaussian_blur: 8, circular_blur: 8, motion_blur: 8, inpaint_random: 12}
chains: {default: 8, inpaint_box: 6, ct: 6, saturated_blur: 6, hdr: 4, compression_quantization: 4, nonlinear_blur: 2, phase_retrieval: 1}
similar: {default: 0, mri: 0.5, sr: 0.35, gaussian_blur: 0.35, circular_blur: 0.35, motion_blur: 0.35, inpaint_random: 0.35, ct: 0.35, denoise: 0.35}
generations: {phase_retrieval: 2}
