# Round modes on a circle, far from unit scale.
_target_: lowdiff.latents.Ring
modes: 8
radius: 5.0
std: 0.7071
