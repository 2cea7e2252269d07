"""Replaces functions and properties of JAX."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wrap(owner: object, name: str) -> Callable[[Function], None]:
    """Replaces a function or method by the decorated one, which gets the original first."""
    original = getattr(owner, name)

    def replace(wrapper: Function) -> None:
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        if inspect.isfunction(original):
            functools.update_wrapper(replacement, original)
        setattr(owner, name, replacement)

    return replace
