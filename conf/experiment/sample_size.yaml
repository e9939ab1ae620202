# @package _global_
defaults:
  - override /hydra/launcher: parallel  # the longest study, so it takes every core
study:
  title: Errors against the sample size (Theorems 2 and 3.2)
  about: >-
    The latent is a mixture of eight Gaussians with one covariance, which meets Assumptions 1 to 3. The theory
    schedule sets t0 and T from n. Both schedules sample with 24 second-order steps, and the exact score's curve
    shows what they and t0 cost. The paper's exponents are taken with delta(n) = 0 and without its logarithms.
  common: >-
    seed=0,1,2 data.latent_dim=1,2,4,8 data.n=128,512,2048,8192 data.ambient_dim=32 report=false samples.n=16
    latent.min_std=0.3 latent.max_std=0.3 sampler.steps=24
    metrics.tv.draws=32768 metrics.tv.cells=32 metrics.constants=null metrics.lipschitz=null
  grids:
    fixed: schedule=fixed
    theory: schedule=theory schedule.eta=null
    exact: network=exact schedule=fixed,theory schedule.eta=null
    budget: data.latent_dim=2,8 data.n=8192 trainer.max_steps=auto,1800,7200 schedule=fixed
  labels:
    network=scaled: learned
    network=exact: exact score
    trainer.max_steps: steps of training
    w2_bias: W2(P_t0, P_z)
  figures:
    - name: sample_size
      caption: >-
        Top: t0 = 0.01 and T = 5. Bottom: t0 = 0.05 n^(-1/(d+5)) and T = 0.6 log n. The exact score has no score
        error; its TV and W2 are those of the sampler and of comparing finite samples.
      panels:
        - {title: Fixed schedule, grid: fixed, by: data.latent_dim, x: data.n, y: score_error,
           rate: -2 / (data.latent_dim + 5)}
        - &tv {title: Fixed schedule, grid: [fixed, exact], where: {schedule: fixed},
               by: [data.latent_dim, network], x: data.n, y: tv}
        - {<<: *tv, y: w2}
        - {title: Theory schedule, grid: theory, by: data.latent_dim, x: data.n, y: score_error,
           rate: -1 / (data.latent_dim + 5)}
        - &theory_tv {<<: *tv, title: Theory schedule, grid: [theory, exact], where: {schedule: theory}}
        - {<<: *theory_tv, y: w2}
    - name: sample_size-checks
      caption: >-
        Left: at the largest n, half or twice the default number of steps. Right: the bias of stopping at t0,
        which is the W2 in Theorem 3.2.
      panels:
        - {title: "The step budget, n = 8192", grid: budget, by: data.latent_dim, x: trainer.max_steps,
           y: score_error, log: xy}
        - {title: Theory schedule, grid: theory, by: data.latent_dim, x: data.n, y: w2_bias, log: xy,
           rate: -1 / (2 * (data.latent_dim + 5))}
  findings:
    - {claim: "Theorem 2, fixed t0: the score error falls at least as n^(-2/(d+5)).",
       grid: fixed, by: data.latent_dim, x: data.n, y: score_error, slope_at_most: -2 / (data.latent_dim + 5)}
    - {claim: "Theorem 2, theory schedule: it falls at least as n^(-1/(d+5)).",
       grid: theory, by: data.latent_dim, x: data.n, y: score_error, slope_at_most: -1 / (data.latent_dim + 5)}
    - {claim: "Theorem 3.2, fixed t0: TV falls at least as n^(-1/(d+5)).",
       grid: fixed, by: data.latent_dim, x: data.n, y: tv, floor: tv_floor,
       slope_at_most: -1 / (data.latent_dim + 5)}
    - {claim: "Theorem 3.2, theory schedule: TV falls at least as n^(-1/(2(d+5))).",
       grid: theory, by: data.latent_dim, x: data.n, y: tv, floor: tv_floor,
       slope_at_most: &slow -1 / (2 * (data.latent_dim + 5))}
    - {claim: "Theorem 3.2, theory schedule: W2(P_t0, P_z) falls at that rate too.",
       grid: theory, by: data.latent_dim, x: data.n, y: w2_bias, slope_at_most: *slow}
    - {claim: "So does the W2 between the generated latents and P_z.",
       grid: theory, by: data.latent_dim, x: data.n, y: w2, floor: w2_floor, slope_at_most: *slow}
    - {claim: "The slopes show statistics, not the step budget: at the largest n, the error hardly moves with steps.",
       grid: budget, by: data.latent_dim, x: trainer.max_steps, y: score_error,
       slope_at_least: -0.25, slope_at_most: 0.25}
  tables:
    - title: More steps against more rows
      grid: [fixed, budget]
      where: {data.latent_dim: [2, 8], data.n: [2048, 8192]}
      by: [data.latent_dim, data.n, trainer.max_steps]
      columns: score_error
