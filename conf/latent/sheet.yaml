# A thin, bent sheet that no small mixture fits.
_target_: lowdiff.latents.Sheet
bend: 1.8
thickness: 0.1
