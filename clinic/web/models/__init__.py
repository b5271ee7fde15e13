"""The Models pages: what is in use, each version's report, and the nephrologist's decisions."""
