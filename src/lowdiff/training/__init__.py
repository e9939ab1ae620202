"""Fitting V and f, and sampling, under Lightning. Only `module`, `callbacks`, `loop` and `sampling` import it."""
