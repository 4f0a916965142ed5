"""Bring this copy of graphdbg into an interpreter whose environment may lack it.

The program's process runs this file as a script. Its arguments are the places of any packages that
the debugger lends, then the descriptors for `main`. Other code can load the file by its path, and
call `import_graphdbg`.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


def import_graphdbg() -> None:
    """Make `graphdbg` importable, and leave the import path as the program expects it."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    # In a checkout, the package's own files are in a folder beside `core`.
    is_checkout = not os.path.exists(os.path.join(root, "__init__.py"))
    folders = [os.path.join(root, "package"), root] if is_checkout else [root]
    spec = importlib.util.spec_from_file_location(
        "graphdbg", os.path.join(folders[0], "__init__.py"), submodule_search_locations=folders
    )
    assert spec and spec.loader
    sys.modules["graphdbg"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


class LentPackages:
    """The import hook that finds certain packages in the debugger's environment."""

    def __init__(self, places: list[str]) -> None:
        self._folders = {
            os.path.basename(place).removesuffix(".py"): os.path.dirname(place) for place in places
        }

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _start(lent: str, *descriptors: str) -> None:
    if lent:
        sys.meta_path.insert(0, LentPackages(lent.split(os.pathsep)))
    import_graphdbg()
    from graphdbg.core.debuggee.main import main

    main(descriptors)


if __name__ == "__main__":
    _start(*sys.argv[1:])
