format_version: 1
options:
  data: file
  latent: mixture
  size: small
  network: scaled
  loss: auto
  schedule: fixed
  sampler: multistep
  metrics: default
  logger: csv
  experiment: null
seed: 0
threads: 1
report: false
rerun: null
reuse: null
model:
  latent_dim: 3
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
  in_z: 100.0
  in_t: 1.0
  curvature: 1.8
samples:
  n: 4
data:
  _target_: lowdiff.data.File
  path: null
  normalize: true
  columns: null
  exclude: null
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
size:
  L: 4
  M: 8
  J: null
  K: null
  kappa: null
  gamma: null
  gamma_t: null
network:
  _target_: lowdiff.networks.ScaledNet
  rotate: true
loss:
  _target_: lowdiff.losses.Denoising
  power: 0.0
schedule:
  t0: 0.01
  T: 5.0
  eta: null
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
  constants:
    _target_: lowdiff.metrics.constants.paper_constants
    needs: truth
  tv:
    _target_: lowdiff.metrics.distances.total_variation
    needs: truth
    draws: 4096
    cells: 64
  w2:
    _target_: lowdiff.metrics.distances.wasserstein
    needs: truth
    draws: 1024
  evidence:
    _target_: lowdiff.metrics.evidence.two_sample
    needs: rows
  columns:
    _target_: lowdiff.metrics.evidence.columns
    needs: rows
  imputation:
    _target_: lowdiff.metrics.answers.imputation
    needs: rows
    rows: 48
    draws: 19
  likelihood:
    _target_: lowdiff.metrics.answers.likelihood
    needs: rows
    rows: 128
logger:
  wandb: false
requested:
- trainer.held_out
- loss.power
- trainer.weight_decay
data_fingerprint: 4e506c9e9f6dd67a14f104b4d919ecd51331187a670709c44661c27c618ecea0
