"""What a family returns: reports and estimates, as plain data."""
