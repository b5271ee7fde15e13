"""Models for haemodialysis data, free of Django so that a notebook can use them."""
