"""Metrics are plain functions from a `Case` to named values. Numbers go to metrics.json, lists to curves.json."""

from lowdiff.metrics.case import Case, Skipped, Values

__all__ = ["Case", "Skipped", "Values"]
