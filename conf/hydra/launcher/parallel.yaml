# Several jobs at once on this machine.
defaults: [joblib]
n_jobs: -1  # the cores, divided by `threads`
batch_size: 1
pre_dispatch: n_jobs
