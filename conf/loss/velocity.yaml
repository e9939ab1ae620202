# The squared error of the predicted velocity: eq. (6) weighted by h / alpha^2.
_target_: lowdiff.losses.Denoising
power: 1.0
signal_power: 1.0
