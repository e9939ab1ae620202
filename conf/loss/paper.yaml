# Eq. (6): every time in [t0, T] counts alike.
_target_: lowdiff.losses.Denoising
