"""Measure graphdbg beside the installed LangGraph, and print the tables of docs/performance.md.

python3 dev.py bench [runtime] [debugger] [long_chat] [calls] [wide] [recording] [reloading]
                     [interfaces] [browsing]
"""

import compileall
import importlib
import os
import platform
import sys
import sysconfig
from importlib.metadata import version

from timing import HERE, SCRATCH

SECTIONS = [
    "runtime",
    "debugger",
    "long_chat",
    "calls",
    "wide",
    "recording",
    "reloading",
    "interfaces",
    "browsing",
]

if __name__ == "__main__":
    if not set(chosen := sys.argv[1:] or SECTIONS) <= set(SECTIONS):
        sys.exit(__doc__)
    for kind in "CACHE", "CONFIG", "DATA", "STATE":
        os.environ[f"XDG_{kind}_HOME"] = SCRATCH.name
    # Without bytecode, which some installers leave out, every import is several times slower.
    own = [HERE.parent / name for name in ("core", "cli", "tui", "renderers")]
    for folder in [*own, sysconfig.get_path("purelib")]:
        compileall.compile_dir(folder, quiet=2, workers=0)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"LangGraph {version('langgraph')}, Python {platform.python_version()}, {machine}")
    for section in chosen:
        importlib.import_module(section).main()
