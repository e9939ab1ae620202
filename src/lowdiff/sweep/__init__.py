"""Many jobs.

study, formulas   what an experiment's file says
grids             from it and the command line to checked jobs; job_config: one job's settings
sweeper           starts and resumes a sweep, through launcher, worker and progress
manifest          sweep.json, the list of jobs
analysis/         their table, findings, figures and page; summary_run mirrors them to W&B
"""
