"""What counts as hypotension, and each patient's record of it. Polars only, so that pages can use it."""
