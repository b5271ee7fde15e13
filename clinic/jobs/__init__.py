"""The job table as a queue, and the notes of what needs working out again. `clinic.worker` runs the jobs."""
