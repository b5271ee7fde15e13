"""A patient's Prognosis tab, and the Kaplan-Meier explorer."""
