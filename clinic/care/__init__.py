"""What the records mean. Pages, the API, summaries and workers all ask here, and nothing here knows HTTP."""
