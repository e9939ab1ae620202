# The sampler's own error, for latent=gaussian with network=exact.
tv_closed_form: {_target_: lowdiff.metrics.closed_form.gaussian_error, needs: truth}
orthogonal: {_target_: lowdiff.metrics.subspace.orthogonal_variance}
