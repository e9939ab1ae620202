"""Means and log-log slopes over seeds, with 95% intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 2000


class Estimate(NamedTuple):
    """The interval is NaN where one seed cannot give one."""

    value: float
    low: float
    high: float


def _around(value: float, standard_error: float, count: int) -> Estimate:
    margin = float(stdtrit(count - 1, 0.975)) * standard_error if count > 1 else math.nan
    return Estimate(value, value - margin, value + margin)


def mean(values: Any, geometric: bool = False) -> Estimate:
    """Student's interval, of the logarithms if `geometric`."""
    x = np.log(np.asarray(values, float)) if geometric else np.asarray(values, float)
    estimate = _around(
        float(x.mean()), float(x.std(ddof=min(1, len(x) - 1))) / math.sqrt(len(x)), len(x)
    )
    with np.errstate(over="ignore"):
        return Estimate(*np.exp(estimate).tolist()) if geometric else estimate


def slope(x: Any, y: Any, seeds: Any) -> Estimate:
    """The least-squares slope of log y in log x, with an intercept for each seed.

    A seed fixes the problem, so the bootstrap draws whole seeds. With so few, its percentiles would be far too
    narrow: the interval is Student's, on the bootstrap's standard error.
    """
    u, v, seeds = np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), np.asarray(seeds)
    own = [seeds == seed for seed in dict.fromkeys(seeds)]
    centred = [(u[rows] - u[rows].mean(), v[rows]) for rows in own if np.ptp(u[rows]) > 0]
    if not centred:
        return Estimate(math.nan, math.nan, math.nan)
    sums, count = np.array([(a @ b, a @ a) for a, b in centred]), len(centred)
    drawn = sums[np.random.default_rng(0).integers(count, size=(RESAMPLES, count))].sum(1)
    spread = float((drawn[:, 0] / drawn[:, 1]).std()) * math.sqrt(count / max(1, count - 1))
    return _around(float(sums[:, 0].sum() / sums[:, 1].sum()), spread, count)
