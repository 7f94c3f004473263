# The annealing of `annealed`; then sigma falls geometrically to 0 under an adaptive rho, as the convergence theorem asks.
defaults:
  - annealed
  - _self_

name: convergent
hold: 50
decay: 0.8
rho_growth: 1.2
average: 1
polish: false
