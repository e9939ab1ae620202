t0: 0.01
T: 5.0
eta: null  # the sampler's mean step; null takes sampler.steps
