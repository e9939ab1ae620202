# The true score in the model's place. Nothing is trained.
_target_: null
