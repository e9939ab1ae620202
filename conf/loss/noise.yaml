# The squared error of the predicted noise, as in DDPM: eq. (6) weighted by h.
_target_: lowdiff.losses.Denoising
power: 1.0
