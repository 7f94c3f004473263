# A job that reaches its time limit or is preempted is requeued, and resumes.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 20
array_parallelism: 64
