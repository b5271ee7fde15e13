"""The REST API. It shares the pages' writer, scoping and audit, and like them never loads a model."""
