"""The tables, a module for each subject."""

import pkgutil
from importlib import import_module

from django.db.models import Model as _Model

for _module in pkgutil.iter_modules(__path__):
    for _name, _value in vars(import_module(f"{__name__}.{_module.name}")).items():
        if isinstance(_value, type) and _value.__module__.startswith(__name__):
            globals()[_name] = _value


def __getattr__(name: str) -> _Model:
    raise AttributeError(name)
