# The objectives of the bundled priors: white noise, camera noise, JPEG, and unrolled solver runs.
defaults: [prior, _self_]

batch: 28
crop: 80
rate: 2e-3
through_solver: 0.5
real_noise: 0.143
jpeg: 0.071
grey: 0.35
log_loss: true
augment: {least_scale: 0.5, most_scale: 1.3, shuffle_colours: 0.1, tone: 0.3, jpeg: 0.3, drawings: 0.05, looks: 0.3}
