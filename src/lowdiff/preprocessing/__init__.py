"""Between a table's own units and the model's coordinates.

What a model keeps:   transform (the one way in and out), made of curves, relations and labels
How it is fitted:     fitting runs codes, support, finding, marginals, factor_analysis and coordinates;
                      calibration follows the training
"""
