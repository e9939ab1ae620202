# Theorem 1's class for this n and d. Any of the seven can be given in place of auto.
L: auto
M: auto
J: auto
K: auto
kappa: auto
gamma: auto
gamma_t: auto
theory:
  beta: 25.0  # assumed, since the truth never reaches training
  tau: 25.0
  width_constant: 0.25
  max_width: 256
