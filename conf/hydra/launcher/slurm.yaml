# A Slurm job array. A job that is pre-empted or runs out of time continues from its checkpoint.
# Needs lowdiff[slurm], and a sweep folder that the nodes can see.
defaults: [submitit_slurm]
name: lowdiff
partition: null
timeout_min: 60
cpus_per_task: null  # `threads`
mem_gb: 3
max_num_timeout: 20
signal_delay_s: 30
array_parallelism: 64
additional_parameters: {requeue: true}
