"""What `fit` and `load` return, and the record that it is built from."""

from lowdiff.model.model import Model

__all__ = ["Model"]
