"""Questions to a score, on top of the samplers' one loop. All of the work is in the latent space.

observations   what hidden cells or linear measurements say about the latent
posterior      draws of the latent given that
guidance       a denoiser that leans towards a reward
likelihood     the log density, by the probability-flow ODE
"""
