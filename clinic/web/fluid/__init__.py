"""The weekly fluid round, and each patient's Fluid tab."""
