# Eq. (4), on an even grid.
_target_: lowdiff.samplers.Euler
steps: 1000
