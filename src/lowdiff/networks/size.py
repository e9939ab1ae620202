"""The class NN(L, M, J, K, kappa, gamma, gamma_t) of Chen et al. 2023, arXiv:2302.07194."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """The seven numbers of the class. None leaves a limit open."""

    L: int  # linear layers
    M: int  # width
    J: int | None = None  # nonzero weights and biases
    K: float | None = None  # norm of the output
    kappa: float | None = None  # magnitude of a weight or bias
    gamma: float | None = None  # Lipschitz constant in z
    gamma_t: float | None = None  # Lipschitz constant in t
