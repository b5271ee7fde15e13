"""Scores, with their intervals."""
