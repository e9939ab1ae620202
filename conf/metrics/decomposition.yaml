# Lemma 1's two parts, the score's field, and paths of the backward process. Each works in all D dimensions.
defaults: [fast]
parts: {_target_: lowdiff.metrics.decomposition.parts, needs: truth, draws: 512}
field: {_target_: lowdiff.metrics.decomposition.field, needs: truth, t: 0.1, half_width: 2.0, half_height: 0.55}
paths: {_target_: lowdiff.metrics.decomposition.paths, needs: truth, draws: 256}
