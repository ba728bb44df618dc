"""A property that is computed once, for work that takes long."""

from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class computed_once(cached_property[Value]):
    """Before Python 3.12, ``cached_property`` makes every thread wait for one lock per class."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))
