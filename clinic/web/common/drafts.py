"""What is typed in a page's other forms when one is sent. `charting.js` sends it along, as "form.field"."""

from collections import defaultdict
from collections.abc import Mapping

from django.http import HttpRequest, QueryDict

from clinic.web.common.guarded_forms import GuardedForm


def sent_with(request: HttpRequest) -> dict[str, QueryDict]:
    """By the name of its form, each draft that came with the request."""
    drafts: dict[str, QueryDict] = defaultdict(lambda: QueryDict(mutable=True))
    for key, text in request.POST.dict().items():
        form, _, field = key.partition(".")
        if field:
            drafts[form][field] = str(text)
    return dict(drafts)


def hold(request: HttpRequest) -> None:
    """Keep the drafts across the redirect that follows a save."""
    if drafts := sent_with(request):
        request.session[_key(request)] = {name: draft.urlencode() for name, draft in drafts.items()}


def restore(request: HttpRequest, forms: Mapping[str, GuardedForm]) -> None:
    """Put each draft back in its form, whether it came with this request or was held for it."""
    held = request.session.pop(_key(request), {})
    drafts = {name: QueryDict(text) for name, text in held.items()} | sent_with(request)
    for name in drafts.keys() & forms.keys():
        forms[name].keep_draft(drafts[name])


def _key(request: HttpRequest) -> str:
    return f"drafts: {request.path}"
