seed: 0
threads: 1
report: false
note: null
objective: null
rerun: null
reuse: null
options:
  data: file
  latent: mixture
  size: small
  network: scaled
  loss: auto
  schedule: fixed
  sampler: multistep
  metrics: fast
  logger: csv
  callbacks: none
  experiment: null
requested:
- trainer.held_out
- model.latent_dim
- lipschitz.in_z
- loss.power
- trainer.weight_decay
data_fingerprint: 6a3f3d1a0768f74db705816c7c44fd52736ee801816e452f6c6115881b5b287d
model:
  latent_dim: 5
  init: pca
  basis_steps: 120
trainer:
  max_steps: 40
  batch_size: 64
  lr: 0.01
  weight_decay: 0.4216370213557839
  held_out: 0.1
  keep: best
  checks: 2
  checkpoint_seconds: 5.0
  accelerator: cpu
lipschitz:
  strength: 1.0
  gamma: 1.0
  gamma_t: 10.0
  in_z: 150.0
  in_t: 1.0
  curvature: 1.8
samples:
  n: 4
size:
  L: 4
  M: 8
  J: null
  K: null
  kappa: null
  gamma: null
  gamma_t: null
schedule:
  t0: 0.01
  T: 5.0
  eta: null
logger:
  wandb: false
data:
  _target_: lowdiff.data.File
  path: null
  normalize: true
  columns: null
  exclude: null
  missing: null
  wild: missing
  condition: null
  classes: null
  hold_out: random
  group: null
  header: auto
  separator: null
  decimal: null
  key: null
latent:
  _target_: lowdiff.latents.Mixture
  components: 8
  spread: 0.95
  min_std: 0.15
  max_std: 0.5
network:
  _target_: lowdiff.networks.ScaledNet
  rotate: true
loss:
  _target_: lowdiff.losses.Denoising
  power: 0.75
sampler:
  _target_: lowdiff.samplers.Multistep
  steps: 48
  stochastic: false
metrics:
  score_error:
    _target_: lowdiff.metrics.score.score_error
    needs: truth
    draws: 16384
  subspace:
    _target_: lowdiff.metrics.subspace.subspace_error
    needs: truth
  orthogonal:
    _target_: lowdiff.metrics.subspace.orthogonal_variance
  lipschitz:
    _target_: lowdiff.metrics.constants.lipschitz
    draws: 4096
callbacks: {}
format_version: 2
