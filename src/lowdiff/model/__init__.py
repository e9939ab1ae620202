"""What `fit` and `load` return.

model       `Model`, the public methods, which check their arguments and call the rest
law         the distribution: a transform, a basis, a denoiser and a remainder
draws       samples of it;  posterior: fills, measurements and densities
saved       its files, by way of `tensors` and, for older folders, `migration`
"""

from lowdiff.model.model import Model

__all__ = ["Model"]
