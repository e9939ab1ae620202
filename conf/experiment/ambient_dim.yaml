# @package _global_
study:
  title: No curse of the ambient dimension
  about: >-
    The same latent at d = 4 and n = 2048, set in ever more dimensions. V is learned from a random start. The
    unstructured network has the same design and number of steps, but works on all D columns.
  common: >-
    seed=0,1,2 data.n=2048 trainer.max_steps=600 trainer.checks=6 latent.min_std=0.3 latent.max_std=0.3
    report=false samples.n=16 sampler.steps=24 metrics.score_error.draws=4096
    metrics.tv.draws=8192 metrics.tv.cells=32 metrics.w2=null metrics.constants=null metrics.lipschitz=null
  grids:
    subspace: data.ambient_dim=16,64,256,1024,4096,16384 network=scaled,exact
    unstructured: data.ambient_dim=16,64,256,1024 network=unstructured
  labels:
    network=scaled: the paper's form
    network=unstructured: unstructured
    network=exact: exact score
  figures:
    - name: ambient_dim
      caption: >-
        Theorem 2's term in D is D n^(-(d+3)/(d+5)) / t0, with its constant and logarithms set to 1. TV is that of
        the part along the true subspace.
      panels:
        - {title: Score error, where: {network: [scaled, unstructured]}, by: network, x: data.ambient_dim,
           y: score_error, guides: {Theorem 2's term in D: "data.ambient_dim / schedule.t0
             * data.n ** (-(data.latent_dim + 3) / (data.latent_dim + 5))"}}
        - {title: TV, by: network, x: data.ambient_dim, y: tv}
        - {title: Time, where: {network: [scaled, unstructured]}, by: network, x: data.ambient_dim,
           y: job_cpu_seconds, y_label: CPU seconds of the whole job}
  findings:
    - {claim: "Theorem 2: the score error grows at most linearly in D.",
       where: {network: scaled}, x: data.ambient_dim, y: score_error, slope_at_most: 1}
    - {claim: "No curse of dimension: it grows by less than D^0.1.",
       where: {network: scaled}, x: data.ambient_dim, y: score_error, slope_at_most: 0.1}
    - {claim: "Theorem 3.2: so does TV.",
       where: {network: scaled}, x: data.ambient_dim, y: tv, floor: tv_floor, slope_at_most: 0.1}
    - {claim: "Our guess: without the encoder and decoder, the score error grows at least as sqrt(D).",
       where: {network: unstructured}, x: data.ambient_dim, y: score_error, slope_at_least: 0.5}
