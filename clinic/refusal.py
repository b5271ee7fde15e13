class Refusal(Exception):
    """Something that Euvolem will not do. The message is written for the person who asked."""
