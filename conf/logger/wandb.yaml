# Mirrors the run folder to W&B: online if you are logged in, else offline. WANDB_MODE wins.
wandb: true
project: lowdiff
entity: null
group: null
upload_data: false  # true also uploads pictures of your own rows and of samples of them
