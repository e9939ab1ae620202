# Uniform on a cube, with unit variance. Outside Assumption 2.
_target_: lowdiff.latents.Cube
half_width: 1.7321
