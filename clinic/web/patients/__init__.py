"""The patient list, and a patient's overview, labs, schedule and monthly summary."""
