"""From a config to objects, a fit, its evaluation and its run folder."""
