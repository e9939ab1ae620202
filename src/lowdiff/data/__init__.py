"""Where rows come from, and which of them are held out.

sources   the paper's subspace data, the digits and users' files
factors   a factor model with known loadings
dataset   rows with their labels and notes
split     which rows are for validation
"""

from lowdiff.data.dataset import Dataset
from lowdiff.data.sources import Digits, File, Source, Subspace

__all__ = ["Dataset", "Digits", "File", "Source", "Subspace"]
