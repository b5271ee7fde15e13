"""What counts as hypotension, and each patient's record of it.

Pages may import `definitions`, `labels` and `summaries`, which need only Polars.
"""
