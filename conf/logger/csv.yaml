# The run folder alone; its history.csv holds the curves.
wandb: false
