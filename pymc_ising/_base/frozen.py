"""Immutability for graphs and models."""

from typing import Any

import numpy as np


class Frozen:
    """Attributes are set once, by `_set`; arrays among them become read-only."""

    def _set(self, **attributes: Any) -> None:
        for value in attributes.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed: build a new one.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed: build a new one.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)
