# Mirrors the run folder to W&B. The mode, the host and the login are W&B's own, and so is each null.
wandb: true
project: null  # else lowdiff
entity: null  # never taken from a folder by rerun= or resume=
group: null  # else, in a sweep, its name and a random suffix
name: null  # else the end of the folder's path
tags: null  # such as [baseline,v2]
notes: null
upload_data: false  # true also uploads pictures of your own rows and of samples of them
