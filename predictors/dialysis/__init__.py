"""The ward's own arithmetic, which pages and models share."""
