"""The Euvolem web application."""
