# For quick looks.
defaults: [default]
L: 4
M: 32
