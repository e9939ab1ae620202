"""From a sweep's folders to a table, intervals, slopes and findings. It reads plain values and runs none."""
