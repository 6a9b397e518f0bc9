"""Method lookup: a built-in method by its name, or a user-defined one by its module name."""

import difflib
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import cast

from vadflow.core.errors import VadflowError
from vadflow.methods.interface import MethodModule, MethodOptions

BUILTIN_METHODS = {
    "recommended": "vadflow.methods.recommended.method",
    "wsvad_clip": "vadflow.methods.wsvad_clip.method",
    "context": "vadflow.methods.context.method",
    "search": "vadflow.methods.search.method",
    "mil": "vadflow.methods.baselines.mil",
    "prompted": "vadflow.methods.baselines.prompted",
    "knn": "vadflow.methods.baselines.knn",
    "elapsed": "vadflow.methods.baselines.elapsed",
}


def get_method_module_name(method: str) -> str:
    return BUILTIN_METHODS.get(method, method)


def get_method(name: str) -> MethodModule:
    """Import and return the module of the method `name`."""
    if name in BUILTIN_METHODS:
        return cast(MethodModule, import_module(BUILTIN_METHODS[name]))
    try:
        if not all(map(str.isidentifier, name.split("."))):
            raise ImportError("it is not a valid module name")
        module = import_user_module(name)
    except (ImportError, SyntaxError) as error:
        suggestions = difflib.get_close_matches(name, BUILTIN_METHODS, n=3)
        choices = ", ".join(suggestions or BUILTIN_METHODS)
        raise VadflowError(
            f"The method {name!r} cannot be imported: {error}. Choose from {choices}, or name a "
            "module that is installed or is in the working directory."
        ) from None
    if not _implements_method_interface(module):
        raise VadflowError(
            f"The module {name} is not a method. It must define the functions fit and load, and a "
            "subclass of vadflow.MethodOptions named Options."
        )
    return cast(MethodModule, module)


def import_user_module(name: str) -> ModuleType:
    """Import the module `name`, with the working directory appended to `sys.path`."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return import_module(name)


def _implements_method_interface(module: ModuleType) -> bool:
    options_class = getattr(module, "Options", None)
    return (
        isinstance(options_class, type)
        and issubclass(options_class, MethodOptions)
        and hasattr(module, "fit")
        and hasattr(module, "load")
    )
