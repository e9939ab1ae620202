"""From a node of the config to the object that it describes."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, get_type_hints

from hydra.utils import get_object
from pydantic import ConfigDict, TypeAdapter, ValidationError

from lowdiff.config.tree import Config
from lowdiff.errors import InputError, require


@contextmanager
def named(key: str) -> Iterator[None]:
    """Turn a failed validation into one line that names the key."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]][: 1 if key.count(".") == 0 else 0]
        name = ".".join([key, *path]).lstrip(".")
        if first["type"] == "extra_forbidden":
            raise InputError(f"{name} is not a setting, and would be ignored.") from None
        reasons = [
            each["msg"]
            for each in error.errors()
            if each["loc"][: len(path)] == first["loc"][: len(path)]
        ]
        reason = " or ".join(
            dict.fromkeys(text.removeprefix("Input should be ") for text in reasons)
        )
        raise InputError(
            f"{name}={first['input']!r} is not valid: it should be {reason}."
        ) from None


def build(node: Config, key: str, **offered: Any) -> Any:
    return bind(node, key, **offered)()


def bind(node: Config, key: str, **offered: Any) -> Callable[..., Any]:
    """The node's `_target_` with its values, checked against the target's annotations.

    Of `offered`, the target gets those that it names as parameters.
    """
    require(node.get("_target_"), f"{key} is not a setting, and would be ignored.")
    try:
        target = get_object(node["_target_"])
    except ImportError as error:
        raise InputError(
            f"{key}._target_ cannot be imported: {str(error).splitlines()[1]}"
        ) from error
    parameters = inspect.signature(target).parameters
    hints = get_type_hints(
        target.__init__ if inspect.isclass(target) else target, include_extras=True
    )
    settings = {name: value for name, value in node.items() if not name.startswith("_")}
    for name, value in settings.items():
        require(
            name in parameters and name not in offered,
            f"{key}.{name} is not a setting, and would be ignored.",
        )
        with named(f"{key}.{name}"):
            adapter = TypeAdapter(
                hints.get(name, Any), config=ConfigDict(arbitrary_types_allowed=True)
            )
            settings[name] = adapter.validate_python(value)
    return partial(
        target, **settings, **{name: value for name, value in offered.items() if name in parameters}
    )
