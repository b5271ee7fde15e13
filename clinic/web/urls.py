import pkgutil
from importlib import import_module

import clinic.web

urlpatterns = [
    pattern
    for module in pkgutil.iter_modules(clinic.web.__path__)
    if module.name != "urls"
    for pattern in getattr(import_module(f"clinic.web.{module.name}"), "urlpatterns", [])
]
