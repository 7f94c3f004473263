# submitit on this machine, `jobs` at a time. Its time limit also runs while a job waits for its turn.
defaults:
  - submitit_local

timeout_min: 100000
