# Regression on the exact score. The truth steers training.
_target_: lowdiff.losses.ExactRegression
