"""Typing records in, correcting them, and the history of both."""
