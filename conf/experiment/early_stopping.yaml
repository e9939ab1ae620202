# @package _global_
study:
  title: The trade-off in t0 (Theorem 3.2)
  about: >-
    A smaller t0 leaves less blur, but asks for the score where it is hardest to learn. The paper balances the TV
    to P_t0 against the bias W2(P_t0, P_z), so the best t0 here is the one with the least sum of the two.
  common: >-
    seed=0,1,2 schedule.t0=0.0003,0.0015,0.0075,0.04,0.2 data.latent_dim=2 data.ambient_dim=32
    latent.min_std=0.02 latent.max_std=0.02 report=false samples.n=16 sampler.steps=32
    metrics.tv.draws=16384 metrics.tv.cells=64 metrics.constants=null metrics.lipschitz=null
  grids:
    learned: data.n=32,128,512,2048
    exact: network=exact data.n=2048
  labels:
    w2_bias: W2(P_t0, P_z)
    tv + w2_bias: TV + bias
    network=scaled: learned
    network=exact: exact score
  figures:
    - name: early_stopping
      caption: The exact score's TV is that of the sampler and of comparing finite samples.
      panels:
        - {title: The score error rises as t0 shrinks, grid: learned, by: data.n, x: schedule.t0, y: score_error}
        - {title: So does the TV to P_t0, by: [data.n, network], x: schedule.t0, y: tv}
        - {title: The bias falls, grid: exact, x: schedule.t0, y: w2_bias,
           guides: {sqrt(d t0): sqrt(data.latent_dim * schedule.t0)}}
        - {title: Their sum, by: [data.n, network], x: schedule.t0, y: tv + w2_bias}
        - {title: W2 from the samples to P_z, by: [data.n, network], x: schedule.t0, y: w2}
        - {title: The best t0, grid: learned, best: tv + w2_bias, over: schedule.t0, x: data.n, y: schedule.t0,
           log: xy, rate: -1 / (data.latent_dim + 5)}
  findings:
    - {claim: "Theorem 2: the score error rises as t0 shrinks, but no faster than 1 / t0.",
       grid: learned, by: data.n, x: schedule.t0, y: score_error, slope_at_least: -1, slope_at_most: 0}
    - {claim: "Theorem 3.2: TV rises as t0 shrinks, but no faster than 1 / sqrt(t0).",
       grid: learned, by: data.n, x: schedule.t0, y: tv, floor: tv_floor, slope_at_least: -0.5, slope_at_most: 0}
    - {claim: "Theorem 3.2: the bias falls at least as sqrt(t0).",
       grid: exact, x: schedule.t0, y: w2_bias, slope_at_least: 0.5}
    - {claim: "The best t0 falls with n, at least as fast as the paper's choice n^(-1/(d+5)).",
       grid: learned, best: tv + w2_bias, over: schedule.t0, x: data.n, y: schedule.t0,
       slope_at_most: -1 / (data.latent_dim + 5)}
