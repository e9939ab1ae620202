# The ancestral step, on a log-SNR grid.
_target_: lowdiff.samplers.Ancestral
steps: 256
