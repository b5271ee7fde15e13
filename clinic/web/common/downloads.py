from collections.abc import Iterable
from itertools import chain

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


def csv_download(name: str, chunks: Iterable[str]) -> StreamingHttpResponse:
    # Without the mark, Excel reads the file in the computer's own code page and spoils accents and dashes.
    return StreamingHttpResponse(
        chain(["\N{BYTE ORDER MARK}"], chunks),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, f"{name}.csv")},
    )
