"""From a sweep's folders to a table, slopes and findings. It reads plain values and runs none."""
