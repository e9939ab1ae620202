# A union of smaller subspaces.
_target_: lowdiff.latents.Union
pieces: 3
piece_dim: 1
thickness: 0.05
