"""Array types, intervals and ways to hold rows out."""
