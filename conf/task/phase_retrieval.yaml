name: phase_retrieval
_target_: acdc_exp.tasks.phase.PhaseRetrieval
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
