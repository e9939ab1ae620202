# The ratio of covariance errors of Chen, Xu, Xu and Zhang 2025, for data=factors.
covariance: {_target_: lowdiff.metrics.published.covariance_ratio, draws: 8192, repeats: 4}
