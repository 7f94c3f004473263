# @package _global_
# Learns only the schedule for `prior`, which stays as it is.
network:
  name: frozen
train:
  rate: 3e-3
  other_budgets: 0.4
