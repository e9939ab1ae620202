"""`lowdiff.fit` and its model as scikit-learn estimators."""

import threading
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from lowdiff import api
from lowdiff.errors import require

RandomState = int | np.random.RandomState | None
_FITTING = threading.Lock()
"""A fit sets torch's global generator and number of threads, so fits in threads take turns."""


class _Diffusion(BaseEstimator):
    """What the two estimators share: their parameters, and the fit."""

    def __init__(
        self,
        *,
        latent_dim: int | str | None = None,
        max_steps: int | None = None,
        settings: dict[str, Any] | None = None,
        config_dir: str | Path | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.latent_dim = latent_dim
        self.max_steps = max_steps
        self.settings = settings
        self.config_dir = config_dir
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a model to the rows.

        Args:
            X: Numbers (n, D), with NaN for missing values. There must be 20 rows or more.
            y: Ignored.
        """
        rows = self._validated(X, reset=True, ensure_min_samples=2)
        modelled = ~np.isnan(rows).all(0)
        require(modelled.any(), "X has only missing values.")
        own = {"model.latent_dim": self.latent_dim, "trainer.max_steps": self.max_steps}
        settings: dict[str, Any] = dict(self.settings or {})
        settings |= {key: value for key, value in own.items() if value is not None}
        with _FITTING:
            model = api.fit(
                rows[:, modelled],
                seed=_seed(self.random_state),
                config_dir=self.config_dir,
                progress=False,
                **settings,
            )
        whole = model.width == modelled.sum()
        require(whole, " ".join(["Drop from X the columns that the fit left out.", *model.notes]))
        self.model_ = model
        self.modelled_ = modelled
        return self

    def _rows(self, X: Any) -> np.ndarray:
        """A checked copy of X, for a fitted estimator."""
        check_is_fitted(self, "model_")
        return self._validated(X, reset=False, copy=True)

    def _validated(self, X: Any, **checks: Any) -> np.ndarray:
        floats = [np.float64, np.float32]
        return validate_data(self, X, dtype=floats, ensure_all_finite="allow-nan", **checks)


class DiffusionImputer(OneToOneFeatureMixin, TransformerMixin, _Diffusion):
    """Fills missing values with a diffusion model's best guess, `Model.impute`.

    Args:
        latent_dim: d. By default it is found from the data.
        max_steps: Of training. By default it grows with the number of rows.
        settings: Any other keys of the config, such as {"size.M": 128, "threads": 4}.
        config_dir: A folder of your own config options.
        random_state: Of the fit. An integer is the `seed` of `lowdiff.fit`.

    Attributes:
        model_: The fitted `lowdiff.Model`.
        modelled_: A mask (D,) of its columns. The others had no value in `fit`, and are filled
            with 0, as under scikit-learn's `keep_empty_features=True`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> np.ndarray:
        """X (n, D) with a value in the place of each NaN. The other cells stay as they are."""
        rows = self._rows(X)
        missing = np.isnan(rows)
        guesses = np.zeros_like(rows)
        incomplete = missing[:, self.modelled_].any(1)
        if incomplete.any():
            block = np.ix_(incomplete, self.modelled_)
            guesses[block] = self.model_.impute(rows[block]).numpy()
        return np.where(missing, guesses, rows)


class DiffusionDensity(DensityMixin, _Diffusion):
    """A diffusion model's density and samples, `Model.log_prob` and `Model.sample`.

    Args:
        latent_dim, max_steps, settings, config_dir, random_state: As for `DiffusionImputer`.

    Attributes:
        model_: The fitted `lowdiff.Model`.
        modelled_: A mask (D,) of its columns. The others had no value in `fit`. They do not count
            in a density, and are NaN in a sample.
    """

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density (n,) of each row of X (n, D), in nats. NaN cells are integrated out."""
        rows = self._rows(X)
        return self.model_.log_prob(rows[:, self.modelled_]).numpy()

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, as for scikit-learn's `GaussianMixture`. y is ignored."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> np.ndarray:
        """New rows (n_samples, D).

        Args:
            n_samples: How many.
            random_state: Of the sample. By default the estimator's.
        """
        check_is_fitted(self, "model_")
        seed = _seed(self.random_state if random_state is None else random_state)
        drawn = self.model_.sample(n_samples, seed).numpy()
        rows = np.full((n_samples, self.n_features_in_), np.nan)
        rows[:, self.modelled_] = drawn
        return rows


def _seed(random_state: RandomState) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
