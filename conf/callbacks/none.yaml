# An option of your own lists Lightning callbacks by name:
#   stop: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: held_out_loss, patience: 3}
{}
