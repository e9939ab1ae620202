# Larger samples, so lower floors, and memorisation.
defaults: [default]
tv: {draws: 32768, cells: 128}
w2: {draws: 2048}
memorisation: {_target_: lowdiff.metrics.distances.memorisation, needs: truth, draws: 2048}
