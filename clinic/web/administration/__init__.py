"""The admin's pages. None of them shows patient data."""
