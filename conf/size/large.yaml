# For large n.
defaults: [default]
L: 6
M: 192
