"""One verdict on a table's model, with reasons. A difference counts from two standard errors."""

from enum import IntEnum


class Grade(IntEnum):
    """The worst grade of any reason is the verdict."""

    UNSOUND = 0
    WORSE = 1
    OPEN = 2
    EQUAL = 3
    BETTER = 4


HEADLINES = {
    Grade.UNSOUND: "Verdict: do not rely on this model.",
    Grade.WORSE: "Verdict: a simpler method does better on this table, at least in part.",
    Grade.OPEN: "Verdict: open. The held-out rows cannot show how good this model is.",
    Grade.EQUAL: "Verdict: sound, and about as good as simpler methods.",
    Grade.BETTER: "Verdict: sound, and better than simpler methods.",
}
FILLS = {"impute": "scattered cells", "impute_block": "blocks of cells"}
FILLERS = {"gaussian": "a Gaussian", "knn": "nearest neighbours"}
SAMPLERS = {"gaussian": "a Gaussian", "mixture": "PCA with a Gaussian mixture"}
WORDS = {Grade.BETTER: "better than", Grade.EQUAL: "about as well as", Grade.WORSE: "worse than"}
Reason = tuple[Grade, str]


def verdict(numbers: dict[str, float]) -> list[str]:
    """The headline, then its reasons, the worst first. A run with no diagnostics has none."""
    if not numbers.keys() & {"c2st", *(f"{name}_error_se" for name in FILLS)}:
        return []
    reasons = [*_doubts(numbers), *(reason for name in FILLS if (reason := _fills(numbers, name)))]
    if "c2st" in numbers:
        reasons.append(_samples(numbers))
    reasons.sort(key=lambda reason: reason[0])
    worst, best = reasons[0][0], reasons[-1][0]
    if worst in (Grade.UNSOUND, Grade.OPEN):  # then a comparison on the same rows proves nothing
        reasons = [reason for reason in reasons if reason[0] <= Grade.OPEN]
    return [HEADLINES[best if worst == Grade.EQUAL else worst], *(text for _, text in reasons)]


def _doubts(numbers: dict[str, float]) -> list[Reason]:
    if "c2st" not in numbers:
        return [(Grade.OPEN, "Too few rows were held out for a two-sample test.")]
    doubts = []
    copied, usual = numbers.get("copied", 0), numbers.get("copied_held_out", 0)
    if copied > 0.05 + usual + 4 * numbers["c2st_se"] * (usual * (1 - usual)) ** 0.5:
        text = f"{copied:.0%} of samples are near copies of a training row."
        doubts.append((Grade.UNSOUND, text))
    elif numbers.get("nearness", 1) < 0.9 - 4 * numbers["c2st_se"]:
        text = "Samples lie much nearer to training rows than held-out rows do."
        doubts.append((Grade.UNSOUND, text))
    if numbers.get("replicated", 0) > 0.2 + 2 * numbers["c2st_se"]:
        text = (
            f"{numbers['replicated']:.0%} of held-out rows have replicates or close neighbours "
            "among the training rows, which flatters every figure. "
            "Hold out by data.group=COLUMN, or by data.hold_out=block."
        )
        doubts.append((Grade.OPEN, text))
    if (margin := 2 * numbers["c2st_se"]) > 0.1:
        text = f"So few rows are held out that accuracies {margin:.0%} apart cannot be told apart."
        doubts.append((Grade.OPEN, text))
    return doubts


def _samples(numbers: dict[str, float]) -> Reason:
    own = numbers["c2st"]
    margin = 2 * numbers["c2st_se"]
    other, rival = min((numbers[f"c2st_{name}"], label) for name, label in SAMPLERS.items())
    if own <= 0.5 + margin:
        text = "A classifier cannot tell samples from held-out rows"
        if other > max(own, 0.5) + margin:
            return Grade.BETTER, f"{text}, as it can those of simpler fits."
        return Grade.EQUAL, f"{text}. Those of {rival} do about as well."
    text = f"A classifier tells samples from held-out rows {own:.0%} of the time"
    return _grade(own, other, margin), f"{text}, and those of {rival} {other:.0%}."


def _grade(own: float, other: float, margin: float) -> Grade:
    """Of a number that is better when lower."""
    if own < other - margin:
        return Grade.BETTER
    return Grade.WORSE if own > other + margin else Grade.EQUAL


def _fills(numbers: dict[str, float], name: str) -> Reason | None:
    if f"{name}_error" not in numbers or f"{name}_error_se" not in numbers:
        return None
    own = numbers[f"{name}_error"]
    other, rival = min((numbers[f"{name}_error_{key}"], label) for key, label in FILLERS.items())
    # The mean of 19 draws is 3% off by itself.
    margin = 2 * numbers[f"{name}_error_se"] + 0.05 * other + 1e-3
    grade = _grade(own, other, margin)
    text = f"It fills {FILLS[name]} {WORDS[grade]} {rival}"
    if (coverage := numbers[f"{name}_coverage"]) < 0.75:
        return grade, f"{text}, but its 90% intervals hold only {coverage:.0%} of them."
    return grade, f"{text}."
