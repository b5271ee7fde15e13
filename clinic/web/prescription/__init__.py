"""The Prescription tab: the standing prescription, planned steps in dry weight, and absences."""
