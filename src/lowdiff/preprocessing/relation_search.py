"""Finding a table's exact linear relations. Each is guessed cheaply, and then checked on every row that shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.linalg import lstsq, qr

from lowdiff.inference.gaussian import Cells
from lowdiff.preprocessing.factor_analysis import fit_factors
from lowdiff.preprocessing.relations import Copies, Sums
from lowdiff.preprocessing.support import Support, precision

SPARE_ROWS = 10
"""A relation needs this many rows beyond those that fit its coefficients, not counting rows of usual values."""
MOST_COLUMNS = 1024
MOST_ROWS = 2048
MOST_SUMS = 64
GUESSES = 8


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


def find_copies(x: np.ndarray, order: np.ndarray, low: np.ndarray, high: np.ndarray) -> Copies:
    """Constants, and columns that are linear functions of another, given their extremes. `order` settles ties."""
    found = {int(j): (int(j), 0.0, low[j], 1e-7 * abs(low[j])) for j in np.flatnonzero(low == high)}
    varying = order[(low < high)[order]]
    pairs = [varying[list(pair)].tolist() for pair in _correlated_pairs(x[:MOST_ROWS, varying])]

    @cache
    def rank(j: int) -> tuple[float, float, int]:
        """The column to model is the one on the coarsest grid, then the one nearest to 0, whose sign is a bound."""
        step, extent = Support.of(x[:, j]).step, high[j] - low[j]
        return (
            -round(step / extent, 9),
            round(abs(low[j] + high[j]) / extent, 6),
            int(np.argmax(order == j)),
        )

    for source, copy in sorted(
        (sorted(pair, key=rank) for pair in pairs), key=lambda pair: rank(pair[0])
    ):
        if (
            source not in found
            and copy not in found
            and (fit := _regression(x, np.array([copy, source])))
        ):
            found[copy] = (source, -fit.coefficients[1], fit.total, fit.tolerance)
    source, slope, offset, tolerance = (
        torch.tensor(list(found.values()), dtype=torch.float64).reshape(-1, 4).T
    )
    return Copies(
        torch.tensor(list(found), dtype=torch.long), source.long(), slope, offset, tolerance
    )


def _correlated_pairs(x: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs i < j with a correlation of 1 or -1, to rounding, in the rows that have both."""
    seen = ~np.isnan(x)
    z = _standard(x)
    if seen.all():  # then copies are neighbours in the order of any projection's size
        size = np.abs(np.sin(np.arange(len(z)) ** 2.0) @ z)
        order = np.argsort(size, kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(size[order]) > 1e-4) + 1):
            yield from ((i, j) for i in np.sort(run)[:GUESSES] for j in run if i < j)
        return
    if x.shape[1] > 4 * MOST_COLUMNS:
        return
    z, seen = z[:256], seen[:256].astype(float)
    for block in np.array_split(np.arange(x.shape[1]), -(-x.shape[1] // 256)):
        own, has = z[:, block].T, seen[:, block].T
        count, first, second = np.maximum(has @ seen, 1), own @ seen, has @ z
        variances = (own**2 @ seen - first**2 / count) * (has @ z**2 - second**2 / count)
        tied = (
            ((own @ z - first * second / count) ** 2 > (1 - 1e-9) * variances)
            & (variances > 1e-12)
            & (count > 2)
        )
        yield from ((block[i], j) for i, j in np.argwhere(tied) if block[i] < j)


def find_sums(x: np.ndarray, steps: np.ndarray, generator: torch.Generator) -> Sums:
    """Relations among three or more of the columns of x, which has no copies.

    Many weighted sums are the mark of a table of low rank. Those are left to the subspace, which holds them.
    """
    m = x.shape[1]
    binary = ((x == 0) | (x == 1) | np.isnan(x)).all(0)
    kept: list[Relation] = []
    if m >= 3:
        sets = _column_sets(x[:MOST_ROWS], binary, generator)
        found = [each for columns in sets for each in _relations_within(x, columns, steps)]
        found += filter(None, [_grand_total(x, steps)])
        kept = _independent(
            sorted(found, key=lambda each: (each.rounded, not each.whole, len(each.columns))), m
        )
    if sum(not each.whole for each in kept) > max(1, m // 4):
        kept = [each for each in kept if each.whole]
    if not (kept := kept[:MOST_SUMS]):
        return Sums.none()
    columns = np.unique(np.concatenate([each.columns for each in kept]))
    matrix = np.array([_dense(each, m)[columns] for each in kept])
    shared = [bool((each.coefficients == 1).all()) for each in kept]
    parts = (
        columns,
        matrix,
        np.array([each.total for each in kept]),
        np.array([each.tolerance for each in kept]),
        _dependents(matrix, np.searchsorted(columns, [each.columns[0] for each in kept])),
        ~np.array(shared),
        np.array(
            [
                plain and each.total == 1 and binary[each.columns].all()
                for plain, each in zip(shared, kept, strict=True)
            ]
        ),
        np.nanstd(x[:, columns], 0),
    )
    return Sums(*map(torch.from_numpy, parts))


def _column_sets(x: np.ndarray, binary: np.ndarray, generator: torch.Generator) -> list[np.ndarray]:
    """Sets of columns that enough rows have whole. With missing values, each is what best predicts one column."""
    seen = ~np.isnan(x)

    def affordable(columns: np.ndarray) -> np.ndarray:
        whole = np.logical_and.accumulate(seen[:, columns], 1).sum(0)
        return columns[whole > np.arange(len(columns)) + SPARE_ROWS][:MOST_COLUMNS]

    everything, flags = affordable(np.arange(x.shape[1])), affordable(np.flatnonzero(binary))
    if len(everything) == x.shape[1]:
        return [everything]
    if x.shape[1] > min(MOST_COLUMNS, len(x)) / 2:
        return [flags]
    z = torch.from_numpy(_standard(x))
    _, filled = fit_factors(Cells(z, z).hide(torch.from_numpy(~seen)), z[:, :0], 48, generator)
    inverse = torch.linalg.inv(filled.T.cov() + 1e-9 * torch.eye(x.shape[1])).numpy()
    sets = [flags]
    for column in np.argsort(-inverse.diagonal())[: 4 * GUESSES]:
        sets.append(affordable(np.argsort(-np.abs(inverse[column]) / np.sqrt(inverse.diagonal()))))
    return sets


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


def _grand_total(x: np.ndarray, steps: np.ndarray) -> Relation | None:
    """Shares of all columns, or one column's total of the rest. No regression finds these in a wide table."""
    columns, signs = np.arange(x.shape[1]), np.ones(x.shape[1])
    largest = np.nanstd(x[:MOST_ROWS], 0).argmax()
    return _plain_sum(x, columns, signs, steps) or _plain_sum(
        x, columns, np.where(columns == largest, -1, signs), steps
    )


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


def _regression(x: np.ndarray, columns: np.ndarray) -> Relation | None:
    """The first column as a linear function of the others, if that is exact."""
    own = x[:, columns]
    own = own[~np.isnan(own).any(1)]
    if len(own) <= len(columns) or not own.std(0).all():
        return None
    weights = lstsq(_standard(own[:, 1:]), own[:, 0] - own[:, 0].mean())[0] / own[:, 1:].std(0)
    spelt = np.array(
        [float(f"{weight:.5g}") for weight in weights]
    )  # so that a copy is one to the last bit
    return _checked(x, columns, np.r_[1, -spelt]) or _checked(x, columns, np.r_[1, -weights])


def _checked(
    x: np.ndarray,
    columns: np.ndarray,
    coefficients: np.ndarray,
    steps: np.ndarray | float = 0.0,
    digits: float = 1e-13,
) -> Relation | None:
    own = x[:, columns]
    own = own[~np.isnan(own).any(1)]
    fitted = 0 if (coefficients == coefficients.round()).all() else len(columns)
    if len(own) < SPARE_ROWS or (own != np.median(own, 0)).any(1).sum() < fitted + SPARE_ROWS:
        return None
    sums, size = own @ coefficients, np.abs(own) @ np.abs(coefficients)
    error = max(digits, precision(own))
    spread = own.std(0) * np.abs(coefficients)
    steps = np.where(spread > 2 * steps, steps, 0)  # a flag or a small count was never rounded
    arithmetic = np.minimum(2 * error * (size + size.mean()), 0.01 * spread.max())
    middle = sums.mean()
    for total in (float(round(middle)), float(f"{middle:.5g}"), middle):
        misses = np.abs(sums - total)
        if (misses <= arithmetic).all():
            exact = misses.max() <= 1e-12 * size.max()
            return Relation(
                columns, coefficients, total, 1e-12 * size.max() if exact else arithmetic.max()
            )
        if (misses <= arithmetic + steps.sum() / 2).all() and (misses**2).mean() <= (
            steps**2
        ).sum() / 6:
            return Relation(
                columns, coefficients, total, arithmetic.max() + steps.sum() / 2, rounded=True
            )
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
    """A column for each relation, the wanted one if it can be, such that the other columns determine them all."""
    system, chosen = matrix.copy(), []
    for row, column in zip(system, wanted, strict=True):
        chosen.append(column if abs(row[column]) > 1e-9 else np.abs(row).argmax())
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
