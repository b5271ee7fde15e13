"""Fills in a page's form as a browser would: from its HTML, with its hidden fields and its buttons."""

from urllib.parse import urljoin

from bs4 import BeautifulSoup


class Form:
    def __init__(self, client, address, element):
        self.client, self.element = client, element
        self.action = urljoin(address, element.get("action", ""))
        self.values = {}
        for control in element.select("input[name], select[name], textarea[name]"):
            self.values.setdefault(control["name"], []).extend(_sent_by(control))

    def __getitem__(self, name):
        return ",".join(self.values[name])

    def send(self, button="", follow=False, **typed):
        """Type over some fields, and press the button with those words, or else the first."""
        data = self.values | typed
        pressed = next(each for each in self.element.select("button") if button in each.text)
        if pressed.get("name"):
            data[pressed["name"]] = pressed.get("value", "")
        return self.client.post(self.action, data, follow=follow)


def _sent_by(control):
    if control.name == "select":
        return [(control.select_one("[selected]") or control.option)["value"]]
    if control.name == "textarea":
        return [control.text.strip()]
    if control.get("type") in ("checkbox", "radio"):
        return [control.get("value", "on")] if control.has_attr("checked") else []
    return [control.get("value", "")]


def forms_on(response, within="main"):
    assert response.status_code == 200
    address = response.wsgi_request.get_full_path()
    elements = BeautifulSoup(response.content, "html.parser").select(f"{within} form[method=post]")
    return [Form(response.client, address, element) for element in elements]


def form_on(response, button=""):
    """The first form with those words on a button."""
    forms = forms_on(response)
    return next(form for form in forms if any(button in each.text for each in form.element.select("button")))


def opened(client, address, button=""):
    return form_on(client.get(address), button)


def questions_on(response):
    return " ".join(each.text for each in BeautifulSoup(response.content, "html.parser").select(".questions"))


def confirm(response, **typed):
    return form_on(response, "Confirm").send("Confirm", **typed)
