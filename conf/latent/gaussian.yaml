# Example 1 of the paper.
_target_: lowdiff.latents.Gaussian
max_std: 2.0
min_std: 0.2
