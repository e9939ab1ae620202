# Eq. (6). On normalised data with no floor of noise it is weighted by h^0.75, or the finest detail, which is
# mostly noise, would take up the network and decide when training stops.
_target_: lowdiff.losses.Denoising
power: auto
