# @package _global_
# The baseline: the default network on all D columns, with a skip path for each column.
network:
  _target_: lowdiff.networks.ScaledNet
  rotate: false
model:
  latent_dim: all
