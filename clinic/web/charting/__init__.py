"""Charting: a patient's sessions, from opening one to closing it. Nothing here waits for a worker."""
