# What needs no distance between samples. `needs` says when a metric applies: with a truth, or with rows only.
score_error: {_target_: lowdiff.metrics.score.score_error, needs: truth, draws: 16384}
subspace: {_target_: lowdiff.metrics.subspace.subspace_error, needs: truth}
orthogonal: {_target_: lowdiff.metrics.subspace.orthogonal_variance}
lipschitz: {_target_: lowdiff.metrics.constants.lipschitz, draws: 4096}
