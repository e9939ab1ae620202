"""The prescriptions and bounds of Chen et al. 2023, arXiv:2302.07194, as numbers.

They use the limit delta(n) = 0: the paper's delta(n) = d log log n / log n is near or above 1 at
any practical n, which would make every rate meaningless.
"""

import math

from lowdiff.process import Schedule


def epsilon(n: int, d: int) -> float:
    """Theorem 2's choice of approximation error, n^(-1 / (d + 5))."""
    return n ** (-1 / (d + 5))


def radius(d: int, t0: float, error: float) -> float:
    """The half-width R = sqrt(d log(d / (t0 error))) of the box outside which g is cut to zero.

    This is Theorem 1's form. Lemma 2's, sqrt(d log(d / t0) + log(1 / epsilon)), is its value at
    error = epsilon^(1 / d).
    """
    return math.sqrt(d * _log_factor(d, t0, error))


def _log_factor(d: int, t0: float, error: float) -> float:
    return max(1.0, math.log(d / (t0 * error)))


def times(
    n: int,
    d: int,
    t0: float | None,
    T: float | None,
    eta: float | None,
    t0_constant: float,
    T_constant: float,
    eta_constant: float,
) -> dict[str, float]:
    """Theorem 3's t0, T and eta, for those that are not given.

    Args:
        n: The number of rows.
        d: The latent dimension.
        t0: Or None for t0_constant n^(-1 / (d + 5)).
        T: Or None for T_constant log n.
        eta: Or None for eta_constant (t0^2 / d) n^(-2 / (d + 5)).
        t0_constant: The constant that the theorem leaves open, as are the next two.
        T_constant: For T.
        eta_constant: For eta.
    """
    t0 = t0_constant * epsilon(n, d) if t0 is None else t0
    T = T_constant * math.log(n) if T is None else T
    eta = eta_constant * t0**2 / d * epsilon(n, d) ** 2 if eta is None else eta
    return {"t0": t0, "T": T, "eta": eta}


def network_size(
    n: int,
    d: int,
    schedule: Schedule,
    beta: float,
    tau: float,
    width_constant: float,
    max_width: int,
) -> dict[str, float]:
    """The seven numbers of Theorem 1's class, at Theorem 2's epsilon.

    Args:
        n: The number of rows.
        d: The latent dimension.
        schedule: It gives t0 and T.
        beta: The on-support score's Lipschitz constant in z.
        tau: The denoiser's Lipschitz constant in t.
        width_constant: M = width_constant sqrt(d) epsilon^-(d + 1), which grows as the theorem's.
        max_width: An upper limit on M.
    """
    e = epsilon(n, d)
    L = 2 + math.ceil((math.log(1 / e) + d) / 2)
    M = min(max_width, max(2 * d + 2, math.ceil(width_constant * math.sqrt(d) * e ** -(d + 1))))
    return {
        "L": L,
        "M": M,
        "J": 32 * M * L,
        "K": 2 * d**2 * _log_factor(d, schedule.t0, e),
        "kappa": max(2 * (1 + beta) * radius(d, schedule.t0, e), schedule.T * tau),
        "gamma": 10 * d * (1 + beta),
        "gamma_t": 10 * tau,
    }


def continuous_orthogonal_variance(schedule: Schedule) -> float:
    """The variance at t0 of Lemma 5's process, which starts from 1 at T in place of h(T).

    It is h(t0) + (h(t0) / h(T))^2 exp(t0 - 2T).
    """
    h0 = -math.expm1(-schedule.t0)
    hT = -math.expm1(-schedule.T)
    return h0 + (h0 / hT) ** 2 * math.exp(schedule.t0 - 2 * schedule.T)
