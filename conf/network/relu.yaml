# The paper's literal class, on [z, t].
_target_: lowdiff.networks.ReluNet
