"""How each thing is written in JSON."""
