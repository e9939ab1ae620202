"""What `fit` and `load` return.

model       `Model`, the public methods, which check their arguments and call the rest
given       the rows that a method is given, and the way back to their form
law         the distribution: a transform, a basis, a denoiser and a remainder
draws       samples of it
posterior   imputation, measurements and densities
record      what a model remembers of its fit
saved       its files, by way of `tensors` and, for older folders, `migration`
"""

from lowdiff.model.model import Model

__all__ = ["Model"]
