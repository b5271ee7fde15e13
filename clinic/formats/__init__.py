"""Django reads date formats from a module named for the language."""
