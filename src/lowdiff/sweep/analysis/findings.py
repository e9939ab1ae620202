"""Whether the numbers are consistent with a claim, contradict it, or cannot tell."""

import math
from dataclasses import dataclass

import pandas as pd

from lowdiff.sweep.analysis.results import Results
from lowdiff.sweep.analysis.statistics import Estimate, slope
from lowdiff.sweep.analysis.views import X, described, label, lines, split
from lowdiff.sweep.formulas import numbers
from lowdiff.sweep.study import Claim

CONSISTENT, INCONCLUSIVE, CONTRADICTED = "consistent", "inconclusive", "contradicted"
ABOVE_FLOOR = 1.5
"""A figure under this many times its floor says more about the floor than about the model."""
SLOPE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Line:
    name: str
    verdict: str
    measured: str
    claimed: str = ""
    note: str = ""


@dataclass(frozen=True)
class Finding:
    claim: str
    what: str
    lines: list[Line]

    @property
    def verdict(self) -> str:
        verdicts = {line.verdict for line in self.lines}
        return (
            CONTRADICTED
            if CONTRADICTED in verdicts
            else CONSISTENT
            if verdicts == {CONSISTENT}
            else INCONCLUSIVE
        )

    @property
    def tally(self) -> str:
        verdicts = [line.verdict for line in self.lines]
        counts = [
            f"{verdicts.count(each)} {each}"
            for each in (CONSISTENT, INCONCLUSIVE, CONTRADICTED)
            if each in verdicts
        ]
        return ", ".join(counts) or "no finished job has these numbers"


def judge(results: Results, claim: Claim) -> Finding:
    found = []
    for choice, rows in lines(results, claim, claim.x, pooled=claim.x is None).items():
        floor = numbers(claim.floor or "0", rows).fillna(0)
        rows = rows.assign(
            **{"<y>": numbers(claim.y, rows), "<floor>": ABOVE_FLOOR * floor}
        ).dropna(subset="<y>")
        if len(rows):
            name = described(results, choice)
            found.append(
                _of_slope(name, rows, claim)
                if claim.x
                else _of_bound(name, rows, claim, results.keys)
            )
    y = label(results, claim.y)
    return Finding(
        claim.claim, f"slope of {y} in {label(results, claim.x)}" if claim.x else y, found
    )


def interval(estimate: Estimate, form: str = ".2f") -> str:
    value, low, high = (format(x, form) for x in estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def _limits(low: float, high: float, form: str) -> str:
    if low == -math.inf:
        return f"at most {high:{form}}"
    return f"at least {low:{form}}" if high == math.inf else f"{low:{form}} to {high:{form}}"


def _of_slope(name: str, rows: pd.DataFrame, claim: Claim) -> Line:
    """Consistent if the whole interval lies within the limits, and contradicted if it lies wholly outside."""
    low = numbers(claim.slope_at_least, rows).mean() if claim.slope_at_least else -math.inf
    high = numbers(claim.slope_at_most, rows).mean() if claim.slope_at_most else math.inf
    claimed, count = _limits(low, high, ".2f"), rows[X].nunique()
    rows = rows[(pd.to_numeric(rows[X], errors="coerce") > 0) & (rows["<y>"] > 0)]
    means = rows.groupby(X)[["<y>", "<floor>"]].transform("mean")
    rows = rows[means["<y>"] > means["<floor>"]]
    left = rows[X].nunique()
    note = f"{count - left} of {count} points at the floor" if left < count else ""
    if left < min(3, max(2, count)):
        return Line(name, INCONCLUSIVE, "", claimed, note or "one point has no slope")
    estimate = slope(rows[X], rows["<y>"], rows["seed"])
    low, high = low - SLOPE_TOLERANCE, high + SLOPE_TOLERANCE
    if math.isnan(estimate.low):
        verdict, note = INCONCLUSIVE, "one seed gives no interval"
    elif low <= estimate.low and estimate.high <= high:
        verdict = CONSISTENT
    else:
        verdict = CONTRADICTED if estimate.low > high or estimate.high < low else INCONCLUSIVE
    return Line(name, verdict, interval(estimate), claimed, note)


def _of_bound(name: str, rows: pd.DataFrame, claim: Claim, keys: list[str]) -> Line:
    """Consistent if every job keeps the bound, and contradicted if at some setting every seed breaks it."""
    low = numbers(claim.at_least, rows) if claim.at_least else -math.inf
    high = numbers(claim.at_most, rows) if claim.at_most else math.inf
    rows = rows.assign(**{"<low>": low, "<high>": high}).dropna(subset=["<low>", "<high>"])
    if rows.empty:
        return Line(name, INCONCLUSIVE, "", note="the bound applies to none of these jobs")
    y = rows["<y>"]
    excess = pd.concat([rows["<low>"] - y, y - rows["<high>"]], axis=1).max(axis=1)
    rows = rows.assign(**{"<excess>": excess / y.abs().clip(lower=1e-300)})
    points = split(rows, keys).values()
    clear = [
        point
        for point in points
        if not claim.floor or point["<y>"].mean() > point["<floor>"].mean()
    ]
    shown = pd.concat(clear or [rows])
    tightest = shown.iloc[shown["<excess>"].argmax()]
    broken = [point["<excess>"] > 0 for point in clear]
    if any(each.all() for each in broken):
        verdict = CONTRADICTED
    else:
        verdict = CONSISTENT if clear and not any(each.any() for each in broken) else INCONCLUSIVE
    note = f"the tightest of {len(shown)} jobs"
    if len(clear) < len(points):
        note += f"; {len(points) - len(clear)} of {len(points)} points at the floor"
    return Line(
        name,
        verdict,
        f"{tightest['<y>']:.3g}",
        _limits(tightest["<low>"], tightest["<high>"], ".3g"),
        note,
    )
