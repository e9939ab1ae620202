# Second order, on a log-SNR grid.
_target_: lowdiff.samplers.Multistep
steps: 48
stochastic: false
