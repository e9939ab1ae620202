"""A run's numbers in a few lines, for the terminal and for the page."""

from lowdiff.report.page import figure_text

LINES = {
    "score_error": (
        "Score error (Theorem 2)",
        {"score_error_se": "standard error", "score_error_orthogonal": "off the subspace"},
    ),
    "subspace_error": ("Subspace error", {"largest_angle": "largest angle"}),
    "tv": ("TV to P_t0, by histogram", {"tv_floor": "floor", "tv_upper": "Lemma 4's bound"}),
    "w2": ("W2 to P_z", {"w2_floor": "floor", "w2_bias": "bias of t0"}),
    "c2st": (
        "Classifier accuracy (0.5 is ideal)",
        {"c2st_mixture": "PCA + mixture", "c2st_gaussian": "Gaussian", "c2st_floor": "floor"},
    ),
    "nearness": ("Nearness (far below 1 is copying)", {}),
    "log_prob": (
        "Held-out log density, median",
        {"log_prob_mixture": "PCA + mixture", "log_prob_gaussian": "Gaussian"},
    ),
    "impute_error": (
        "Error of filled cells, in std",
        {"impute_error_mean": "column means", "impute_coverage": "90% intervals cover"},
    ),
    "orthogonal_variance": (
        "Orthogonal variance",
        {
            "orthogonal_variance_expected": "expected",
            "orthogonal_variance_limit": "Lemma 5",
            "orthogonal_variance_bound": "Lemma 6's bound",
        },
    ),
    "lipschitz_z": ("Lipschitz constant in z", {"lipschitz_z_bound": "upper bound"}),
    "lipschitz_t": ("Lipschitz constant in t", {"lipschitz_t_bound": "upper bound"}),
    "train_seconds": ("Seconds of training", {"kept_step": "weights of step"}),
}
THEORY = ("orthogonal_", "lipschitz_")
"""Lines that say nothing about a user's own table."""
CLASSICAL = {"gaussian": "A Gaussian", "mixture": "PCA with a Gaussian mixture"}


def results(numbers: dict[str, float]) -> list[tuple[str, str, str]]:
    """A label, a value and what stands beside it, for each main figure that the run has."""
    return [
        (
            label,
            figure_text(numbers[name]),
            ", ".join(f"{text} {figure_text(numbers[key])}" for key, text in beside.items() if key in numbers),
        )
        for name, (label, beside) in LINES.items()
        if name in numbers and not (name.startswith(THEORY) and "correlation_error" in numbers)
    ]


def verdicts(numbers: dict[str, float]) -> list[str]:
    """What the two-sample test means. A difference counts from two standard errors."""
    if "c2st" not in numbers:
        return ["Too few rows were held out for a two-sample test."] if "correlation_error" in numbers else []
    own, margin = numbers["c2st"], 2 * numbers["c2st_se"]
    lines = []
    if own <= 0.5 + margin:
        lines.append("The classifier cannot tell samples from held-out rows.")
    else:
        lines.append(f"The classifier tells samples from held-out rows {own:.0%} of the time, so they differ.")
    other, label = min((numbers[f"c2st_{name}"], label) for name, label in CLASSICAL.items())
    if other > own + margin:
        lines.append("The model beats both classical fits.")
    elif other < own - margin:
        lines.append(f"{label} does better here, by this test.")
    else:
        simplest = CLASSICAL["gaussian"] if numbers["c2st_gaussian"] <= other + margin / 2 else label
        lines.append(f"{simplest} does as well here, by this test.")
    if margin > 0.06:
        lines.append(
            f"With so few held-out rows, the test misses differences below {100 * margin:.0f} percentage points."
        )
    if numbers.get("nearness", 1) < 0.8:
        lines.append("Samples lie much nearer to training rows than held-out rows do: they may be copies.")
    if numbers.get("nearness", 1) > 1.5:
        lines.append("Samples lie much further from training rows than held-out rows do: the model blurs the data.")
    return lines


def table(numbers: dict[str, float]) -> str:
    rows = results(numbers)
    width = max(len(label) for label, _, _ in rows)
    lines = [f"  {label:{width}}  {value:9}  {beside}".rstrip() for label, value, beside in rows]
    return "\n".join([*lines, *verdicts(numbers)])
