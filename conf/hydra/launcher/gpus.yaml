# One worker for each GPU of this machine.
defaults:
  - joblib

n_jobs: 2
batch_size: 1
