"""Search for the settings with the lowest validation loss. Needs `pip install optuna`.

python examples/optuna_search.py --trials 20 --out outputs/search data=file data.path=spectra.csv
"""

import argparse
from pathlib import Path

import optuna

import lowdiff
from lowdiff.errors import DivergedError, FitError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="key=value", help="the same in every trial")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("outputs/search"))
    arguments = parser.parse_intermixed_args()

    def objective(trial: optuna.Trial) -> float:
        trial.suggest_float("trainer.lr", 0.001, 0.03, log=True)
        trial.suggest_float("lipschitz.strength", 0.1, 10, log=True)
        trial.suggest_categorical("size.M", [32, 64, 128])
        return lowdiff.trial(
            "objective=held_out_loss",
            "metrics=fast",
            "report=false",
            *arguments.settings,
            *(f"{key}={value}" for key, value in trial.params.items()),
            out=arguments.out / str(trial.number),
        )

    study = optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=arguments.trials, catch=(DivergedError, FitError))
    print(f"Best: {study.best_value} with {study.best_params}")
    print(f"Run folder: {arguments.out / str(study.best_trial.number)}")


if __name__ == "__main__":
    main()
