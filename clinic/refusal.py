from typing import NamedTuple


class Link(NamedTuple):
    label: str
    url: str


class Refusal(Exception):
    """Something that Euvolem will not do. The message is written for the person who asked."""

    # Leads to whatever stands in the way.
    link: Link | None = None

    def __init__(self, *message: object, link: Link | None = None) -> None:
        super().__init__(*message)
        self.link = link
