"""Importing a package that only an extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs the package {error.name!r}, which comes with unmix's {extra!r} extra. "
            f'Install unmix again with that extra. In a clone, that is: pip install ".[{extra}]"',
            name=error.name,
        ) from error
