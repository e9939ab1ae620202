# Reward guidance in the set-up of Guo et al. 2024.
guidance: {_target_: lowdiff.metrics.published.guidance, needs: truth, strength: 1.0, draws: 2048}
