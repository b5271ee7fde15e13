"""The unit as a whole: the monthly review list, trends and settings."""
