# @package _global_
study:
  title: Diffusion Factor Models (Chen, Xu, Xu and Zhang 2025, Table 1)
  about: >-
    16 factors in 2,048 columns, each with its own noise. The ratio is the Frobenius error of the rank-16
    covariance of 8,192 generated rows over that of the n rows given. Factor analysis is told d and fitted to all n
    rows; lowdiff finds d itself, and holds 2% of the rows out.
  common: >-
    seed=0,1,2,3,4 data=factors metrics=covariance trainer.held_out=0.02 trainer.max_steps=1000
    report=false samples.n=16
  grids:
    rows: data.n=512,1024,2048,4096,8192
  constants:
    published: {key: data.n, at: [512, 1024, 2048, 4096, 8192], values: [0.901, 0.926, 0.960, 1.009, 1.012]}
  figures:
    - name: factor_model
      caption: Below 1, generated rows estimate the covariance better than the given rows do.
      panels:
        - {x: data.n, log: x, y_label: ratio of errors, guides: {published: published},
           y: {lowdiff: covariance_ratio, factor analysis: covariance_ratio_factor_analysis}}
  tables:
    - title: Ratios
      columns:
        lowdiff: covariance_ratio
        factor analysis: covariance_ratio_factor_analysis
        published: published
        chosen d: model.latent_dim
