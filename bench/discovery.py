"""Studies, solvers and commands are found by listing their folders."""

import importlib
import pkgutil
from types import ModuleType


def modules_in(folder: str) -> dict[str, ModuleType]:
    """Import every module of a subpackage, by name. A leading underscore marks a helper."""
    package = importlib.import_module(f"{__package__}.{folder}")
    return {
        found.name: importlib.import_module(f"{package.__name__}.{found.name}")
        for found in pkgutil.iter_modules(package.__path__)
        if not found.name.startswith("_")
    }
