# Appendix B.1's trapezoid network for the true latent, at d up to 2. `draws` is for each of 32 times.
construction:
  _target_: lowdiff.metrics.construction.construction
  needs: truth
  cells: 32
  radius_constant: 1.5
  draws: 1024
