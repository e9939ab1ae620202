"""Fitting V and f, and sampling, under Lightning.

score_module, sampler_module   the Lightning modules; trainer and callbacks run them
task                           what training is given
times, lipschitz, basis, soap  a step's times, its penalty, its move of V, and the optimiser
"""
