"""Filling typed dataclasses from parsed YAML, with errors that name the key."""

import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from pidnet_ros.errors import InputError

Settings = TypeVar("Settings")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def suggestion(word: str, choices: Iterable[str]) -> str:
    options = list(choices)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(options)}"


def parse_settings(kind: type[Settings], values: Any, key: str = "") -> Settings:
    """`values` comes from `parse_yaml`. `key` says where they stand, for messages."""
    if not isinstance(values, dict):
        raise InputError(f"{key or 'the file'} must hold `key: value` lines, not {values!r}")
    hints, prefix = typing.get_type_hints(kind), f"{key}." if key else ""
    for name in values:
        if name not in hints:
            raise InputError(f"unknown key {prefix}{name}; {_key_suggestion(name, kind, prefix)}")
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in values and field.default is field.default_factory:  # both MISSING
            raise InputError(f"the key {prefix}{field.name} is missing")
    return kind(**{name: _parse(hints[name], values[name], prefix + name) for name in values})


def _key_suggestion(name: str, kind: type, prefix: str) -> str:
    hints = typing.get_type_hints(kind)
    for section, hint in hints.items():
        if dataclasses.is_dataclass(hint) and name in typing.get_type_hints(hint):
            return f"did you mean {prefix}{section}.{name}?"
    return suggestion(name, hints)


def _parse(hint: Any, value: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):  # only `X | None`
        return None if value in ("", "null", "~") else _parse(arguments[0], value, key)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return parse_settings(hint, value, key)
    if origin is tuple:
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list in square brackets, not {value!r}")
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(hints) != len(value):
            raise InputError(f"{key} must have {len(hints)} values, not {len(value)}")
        return tuple(_parse(item, part, key) for item, part in zip(hints, value, strict=True))
    if not isinstance(value, str):
        raise InputError(f"{key} must be a single value, not {value!r}")
    if origin is Literal:
        if value.lower() not in arguments:
            raise InputError(f"{key} cannot be {value!r}; {suggestion(value, arguments)}")
        return value.lower()
    try:
        parsed = _BOOLEANS[value.lower()] if hint is bool else hint(value)
        if hint is float and not math.isfinite(parsed):
            raise ValueError(value)
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number", float: "a number such as 0.5"}[hint]
        raise InputError(f"{key} must be {wanted}, not {value!r}") from error
    return parsed
