"""Where rows come from, and how they are made ready for training."""

from lowdiff.data.dataset import Dataset
from lowdiff.data.sources import Digits, File, Source, Subspace

__all__ = ["Dataset", "Digits", "File", "Source", "Subspace"]
