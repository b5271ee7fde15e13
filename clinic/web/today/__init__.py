"""The home page: one shift's patients."""
