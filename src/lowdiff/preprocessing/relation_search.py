"""Finding a table's exact linear relations. Each is guessed cheaply, and then checked on every row that shows it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import lstsq, qr

from lowdiff.inference.gaussian import Cells
from lowdiff.preprocessing.factor_analysis import fit_factors
from lowdiff.preprocessing.relations import Copies, Sums
from lowdiff.preprocessing.support import SHARED, Support, precision

SPARE_ROWS = 10
"""A relation needs this many rows beyond those that fit its coefficients, not counting rows of usual values."""
MOST_COLUMNS = 1024
MOST_ROWS = 2048
MOST_SUMS = 64
GUESSES = 8
EVIDENCE = 12.0
"""The nats by which fewer rows must show a plain sum."""


@dataclass(frozen=True)
class Relation:
    """coefficients @ x[columns] = total, where the first column has the coefficient 1."""

    columns: np.ndarray
    coefficients: np.ndarray
    total: float
    tolerance: float
    rounded: bool = False  # it holds only to within the rounding of its cells

    @property
    def whole(self) -> bool:
        return bool((self.coefficients == self.coefficients.round()).all())


def find_copies(x: np.ndarray, order: np.ndarray, supports: list[Support]) -> Copies:
    """Constants, and columns that are a linear function of another, to within rounding.

    Of such a pair, the column to model is the one on the coarser grid, then the one nearer to 0,
    whose sign is a bound, then the first in `order`.
    """
    found = {j: _constant(j, each) for j, each in enumerate(supports) if len(each.values) == 1}

    def merit(j: int) -> tuple[float, float]:
        low, high = supports[j].values[[0, -1]]
        return -round(supports[j].step / (high - low), 9), round(abs(low + high) / (high - low), 6)

    varying = np.array(sorted((j for j in order.tolist() if j not in found), key=merit), dtype=int)
    steps = np.array([each.step for each in supports])
    for pair in sorted(_tied_pairs(x[:MOST_ROWS, varying], steps[varying])):
        source, copy = varying[list(pair)].tolist()
        if source in found or copy in found:
            continue
        if fit := _regression(x, np.array([copy, source]), steps[[copy, source]]):
            found[copy] = (source, -fit.coefficients[1], fit.total, fit.tolerance)
    source, *rest = torch.tensor(list(found.values()), dtype=torch.float64).reshape(-1, 4).T
    return Copies(torch.tensor(list(found), dtype=torch.long), source.long(), *rest)


def _constant(j: int, support: Support) -> tuple[int, float, float, float]:
    """A value that too few rows share is some row's own, so only two of its digits are kept."""
    value = support.values[0]
    if support.counts[0] >= SHARED:
        return j, 0.0, value, 1e-7 * abs(value)
    return j, 0.0, float(f"{value:.2g}"), math.inf


def _tied_pairs(x: np.ndarray, steps: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs i < j whose correlation, in the rows that have both, is 1 or -1 but for rounding."""
    z = _standard(x)
    if x.shape[1] > 4 * MOST_COLUMNS:  # exact copies are neighbours in any projection's size
        size = np.abs(np.sin(np.arange(len(z)) ** 2.0) @ z)
        order = np.argsort(size, kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(size[order]) > 1e-6) + 1):
            yield from ((i, j) for i in np.sort(run)[:GUESSES] for j in run if i < j)
        return
    seen = ~np.isnan(x)
    spread = np.abs(np.where(seen, x - np.nansum(x, 0) / seen.sum(0).clip(1), 0)).max(0)
    coarseness = steps * np.abs(z).max(0) / np.where(spread > 0, spread, 1)
    rounding = np.where(coarseness < 0.2, coarseness**2 / 6, 0) + 1e-9
    rows = 2**20 // max(1, x.shape[1])
    z, seen = z[:rows], seen[:rows].astype(float)
    for start in range(0, x.shape[1], 256):
        block = slice(start, start + 256)
        own, has = z[:, block].T, seen[:, block].T
        count = np.maximum(has @ seen, 1)
        first, second = own @ seen, has @ z
        variances = (own**2 @ seen - first**2 / count) * (has @ z**2 - second**2 / count)
        unexplained = variances - (own @ z - first * second / count) ** 2
        tied = unexplained < (rounding[block, None] + rounding) * variances
        pairs = np.argwhere(tied & (variances > 1e-12) & (count > 2))
        yield from ((start + i, j) for i, j in pairs if start + i < j)


def find_sums(x: np.ndarray, steps: np.ndarray, generator: torch.Generator) -> Sums:
    """Relations among three or more of the columns of x, which has no copies.

    Many weighted sums are the mark of a table of low rank. Those are left to the subspace, which holds them.
    """
    m = x.shape[1]
    binary = ((x == 0) | (x == 1) | np.isnan(x)).all(0)
    kept: list[Relation] = []
    if m >= 3:
        sets, guesses = _leads(x[:MOST_ROWS], binary, generator)
        found = [each for columns in sets for each in _relations_within(x, columns, steps)]
        found += filter(None, (_plain_sum(x, np.flatnonzero(g), g[g != 0], steps) for g in guesses))
        kept = _independent(
            sorted(found, key=lambda each: (each.rounded, not each.whole, len(each.columns))), m
        )
    if sum(not each.whole for each in kept) > max(1, m // 4):
        kept = [each for each in kept if each.whole]
    if not (kept := kept[:MOST_SUMS]):
        return Sums.none()
    columns = np.unique(np.concatenate([each.columns for each in kept]))
    matrix = np.array([_dense(each, m)[columns] for each in kept])
    spread = np.nanstd(x[:, columns], 0)
    shared = [bool((each.coefficients == 1).all()) for each in kept]
    parts = (
        columns,
        matrix,
        np.array([each.total for each in kept]),
        np.array([each.tolerance for each in kept]),
        _dependents(matrix * spread, np.searchsorted(columns, [each.columns[0] for each in kept])),
        ~np.array(shared),
        np.array(
            [
                plain and each.total == 1 and binary[each.columns].all()
                for plain, each in zip(shared, kept, strict=True)
            ]
        ),
        spread,
    )
    return Sums(*map(torch.from_numpy, parts))


def _leads(
    x: np.ndarray, binary: np.ndarray, generator: torch.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Sets of columns that enough rows have whole to regress on, and guesses at a sum's signs.

    Two guesses need no regression: shares of all columns, and one total of all the rest. With
    missing values, there is a set and a guess for each column that a filled table predicts well.
    """
    largest = np.arange(x.shape[1]) == (_standard(x) * np.nan_to_num(x)).mean(0).argmax()
    guesses = [np.ones(x.shape[1]), 1 - 2.0 * largest, 1.0 * binary]
    seen = ~np.isnan(x)

    def affordable(columns: np.ndarray) -> np.ndarray:
        whole = np.logical_and.accumulate(seen[:, columns], 1).sum(0)
        return columns[whole > np.arange(len(columns)) + SPARE_ROWS][:MOST_COLUMNS]

    everything, flags = affordable(np.arange(x.shape[1])), affordable(np.flatnonzero(binary))
    if len(everything) == x.shape[1]:
        return [everything], guesses
    if x.shape[1] > min(MOST_COLUMNS, len(x)) / 2:
        return [flags], guesses
    z = torch.from_numpy(_standard(x))
    _, filled = fit_factors(Cells(z, z).hide(torch.from_numpy(~seen)), z[:, :0], 48, generator)
    inverse = torch.linalg.inv(filled.T.cov() + 1e-9 * torch.eye(x.shape[1])).numpy()
    sets = [flags]
    for column in np.argsort(-inverse.diagonal())[: 4 * GUESSES]:
        sets.append(affordable(np.argsort(-np.abs(inverse[column]) / np.sqrt(inverse.diagonal()))))
        weights = inverse[column] / np.nanstd(x, 0).clip(1e-300)
        weights /= weights[column]
        guesses += [np.sign(weights) * (np.abs(weights) > least) for least in (0.3, 0.5)]
    return sets, guesses


def _relations_within(x: np.ndarray, columns: np.ndarray, steps: np.ndarray) -> Iterator[Relation]:
    """Pivoted QR puts last the columns that the others explain best. Those are tried."""
    if len(columns) < 3:
        return
    own = x[:MOST_ROWS, columns]
    own = own[~np.isnan(own).any(1)]
    spread = own.std(0)
    # The slight preference for earlier columns keeps rounding from choosing among equals.
    R, order = qr(_standard(own) * np.linspace(1, 0.999, len(columns)), mode="r", pivoting=True)
    spread = (spread / np.linspace(1, 0.999, len(columns)))[order]
    columns, left = columns[order], np.abs(R.diagonal()) / len(own) ** 0.5
    rank = int((left > 1e-5).sum())
    nearly = [at for at in range(max(2, rank - GUESSES), rank) if left[at] < 0.05]
    for at in [at for at in range(rank, len(columns)) if spread[at] > 0][: 4 * MOST_SUMS] + nearly:
        basis = min(at, rank)
        weights = lstsq(R[:basis, :basis], R[:basis, at], lapack_driver="gelsy")[0]
        whole = np.r_[1, -(weights * spread[at] / spread[:basis]).round()]
        involved = np.r_[columns[at], columns[:basis]]
        relation = _plain_sum(x, involved[whole != 0], whole[whole != 0], steps)
        if not relation and at >= rank:
            relation = _regression(x, involved[np.r_[True, np.abs(weights) > 1e-5]])
        if relation and len(relation.columns) > 2:
            yield relation


def _plain_sum(
    x: np.ndarray, columns: np.ndarray, signs: np.ndarray, steps: np.ndarray
) -> Relation | None:
    """Shares, or a total, which may be off by the rounding of its cells. The total, or largest share, is first."""
    if (
        len(columns) < 3
        or (np.abs(signs) != 1).any()
        or min((signs > 0).sum(), (signs < 0).sum()) > 1
    ):
        return None
    signs = signs if (signs > 0).sum() > 1 else -signs
    first = signs.argmin() if (signs < 0).any() else np.nanmean(x[:MOST_ROWS, columns], 0).argmax()
    columns, signs = np.roll(columns, -first), np.roll(signs * signs[first], -first)
    return _checked(x, columns, signs, steps[columns], digits=1e-6)


def _regression(
    x: np.ndarray, columns: np.ndarray, steps: np.ndarray | float = 0.0
) -> Relation | None:
    """The first column as a linear function of the others, if that is exact but for `steps`."""
    own = x[:, columns]
    own = own[~np.isnan(own).any(1)]
    if len(own) <= len(columns) or not own.std(0).all():
        return None
    weights = lstsq(_standard(own[:, 1:]), own[:, 0] - own[:, 0].mean())[0] / own[:, 1:].std(0)
    spelt = np.array([float(f"{weight:.5g}") for weight in weights])  # a copy, to the last bit
    exact = _checked(x, columns, np.r_[1, -spelt]) or _checked(x, columns, np.r_[1, -weights])
    return exact or _checked(x, columns, np.r_[1, -weights], steps)


def _checked(
    x: np.ndarray,
    columns: np.ndarray,
    coefficients: np.ndarray,
    steps: np.ndarray | float = 0.0,
    digits: float = 1e-13,
) -> Relation | None:
    own = x[:, columns]
    own = own[~np.isnan(own).any(1)]
    if len(own) < SHARED:
        return None
    sums = own @ coefficients
    size = np.abs(own) @ np.abs(coefficients)
    spread = own.std(0) * np.abs(coefficients)
    arithmetic = np.minimum(
        2 * max(digits, precision(own)) * (size + size.mean()), 0.01 * spread.max()
    )
    steps = steps * np.abs(coefficients)
    resolution = max(steps.max(), arithmetic.max(), 1e-300)
    steps = np.where(spread > 2 * steps, steps, 0)  # a flag or a small count was never rounded

    # Each row that is not fitted, and has unusual values, is evidence: the more, the finer its cells.
    whole = (coefficients == coefficients.round()).all()
    rows = (own != np.median(own, 0)).any(1).sum() - (0 if whole else len(columns))
    if rows < SPARE_ROWS and not (
        whole and (rows - 1) * math.log1p(spread.max() / resolution) > EVIDENCE
    ):
        return None
    middle = sums.mean()
    for total in (float(round(middle)), float(f"{middle:.5g}"), middle):
        misses = np.abs(sums - total)
        if (misses <= arithmetic).all():
            exact = misses.max() <= 1e-12 * size.max()
            return Relation(
                columns, coefficients, total, 1e-12 * size.max() if exact else arithmetic.max()
            )
        slack = arithmetic.max() + steps.sum() / (2 if whole else 1)  # fitted weights are off too
        if (
            rows >= SPARE_ROWS
            and misses.max() <= slack
            and (misses**2).mean() <= (steps**2).sum() / 9
        ):
            return Relation(columns, coefficients, total, slack, rounded=True)
    return None


def _independent(relations: list[Relation], m: int) -> list[Relation]:
    kept: list[Relation] = []
    basis = np.zeros((0, m))
    for relation in relations:
        row = _dense(relation, m)
        rest = row - (basis @ row) @ basis
        # Another relation, with some small columns added, can pass for a rounded one.
        echo = relation.rounded and any(
            np.isin(each.columns, relation.columns).all() for each in kept
        )
        if np.linalg.norm(rest) > 1e-6 * np.linalg.norm(row) and not echo:
            kept.append(relation)
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
    return kept


def _dependents(matrix: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A column for each relation, the wanted one or else the largest, such that the other columns determine them all."""
    system, chosen = matrix.copy(), []
    for row, column in zip(system, wanted, strict=True):
        size = np.abs(row)
        chosen.append(column if size[column] > 1e-9 * size.max() else size.argmax())
        system -= np.outer(system[:, chosen[-1]], row / row[chosen[-1]])
    return np.array(chosen)


def _dense(relation: Relation, m: int) -> np.ndarray:
    return np.bincount(relation.columns, relation.coefficients, m)


def _standard(x: np.ndarray) -> np.ndarray:
    """Standardised columns, with 0 for a missing cell and in a constant column."""
    seen = ~np.isnan(x)
    count = np.maximum(seen.sum(0), 1)
    centred = np.where(seen, x - np.nansum(x, 0) / count, 0)
    spread = np.sqrt((centred**2).sum(0) / count)
    return centred / np.where(spread > 0, spread, 1)
