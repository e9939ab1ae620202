# Theorem 3's times for this n and d. Any of the three can be given in place of auto.
t0: auto  # t0_constant n^(-1/(d+5))
T: auto  # T_constant log n
eta: auto  # eta_constant (t0^2 / d) n^(-2/(d+5))
theory:
  t0_constant: 0.05
  T_constant: 0.6
  eta_constant: 400.0
