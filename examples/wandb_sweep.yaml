# A search run by W&B's agents:
#   wandb sweep --project lowdiff examples/wandb_sweep.yaml
#   wandb agent ENTITY/lowdiff/SWEEP_ID
program: lowdiff-train
command:
  - ${env}
  - ${program}
  - metrics=fast  # fixed settings go here, such as data=file and data.path=spectra.csv
  - report=false
  - ${args_no_hyphens}  # key=value, as Hydra takes them
method: bayes
run_cap: 30
metric: {name: held_out_loss, goal: minimize}  # any name in metrics.json
parameters:
  trainer.lr: {distribution: log_uniform_values, min: 0.001, max: 0.03}
  lipschitz.strength: {values: [0, 0.3, 1, 3]}
  size.M: {values: [32, 64, 128]}
