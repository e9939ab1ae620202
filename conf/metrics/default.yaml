defaults: [fast]
constants: {_target_: lowdiff.metrics.constants.paper_constants, needs: truth}
tv: {_target_: lowdiff.metrics.distances.total_variation, needs: truth, draws: 4096, cells: 64}
w2: {_target_: lowdiff.metrics.distances.wasserstein, needs: truth, draws: 1024}
evidence: {_target_: lowdiff.metrics.evidence.two_sample, needs: rows}
columns: {_target_: lowdiff.metrics.evidence.columns, needs: rows}
imputation: {_target_: lowdiff.metrics.answers.imputation, needs: rows, rows: 48, draws: 19}
likelihood: {_target_: lowdiff.metrics.answers.likelihood, needs: rows, rows: 128}
