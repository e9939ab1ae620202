# Takes the command line's grid, or a study's several grids, and ends with a report.
_target_: hydra_plugins.lowdiff_sweeper.GridSweeper
params: null  # as in Hydra's own sweeper
arguments: []  # set by lowdiff-train, percent-encoded
resume: false  # set by lowdiff-train
dry_run: false  # set by --dry-run
