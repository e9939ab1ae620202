"""Planning a sweep's jobs, running those that are missing through a Hydra launcher, and reporting."""
