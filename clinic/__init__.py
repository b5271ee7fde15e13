"""The Euvolem web application."""

__version__ = "0.1.0"
