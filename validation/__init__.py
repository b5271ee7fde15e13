"""Reproduces the figures in docs/validation.md. Run it with `./run validate FOLDER`."""
