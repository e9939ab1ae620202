# Gaussians with random centres and covariances.
_target_: lowdiff.latents.Mixture
components: 8
spread: 0.95
min_std: 0.15
max_std: 0.5
