"""Dropping a file, answering what it cannot settle, and importing it."""
