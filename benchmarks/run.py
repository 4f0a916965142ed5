"""Measure graphdbg beside the installed LangGraph, and print the tables of docs/performance.md.

python3 dev.py bench [runtime] [debugger] [wide]
"""

import compileall
import importlib
import os
import platform
import sys
from importlib.metadata import version

from timing import HERE, SCRATCH

SECTIONS = ["runtime", "debugger", "wide"]

if __name__ == "__main__":
    if not set(chosen := sys.argv[1:] or SECTIONS) <= set(SECTIONS):
        sys.exit(__doc__)
    for kind in "CACHE", "CONFIG", "DATA", "STATE":
        os.environ[f"XDG_{kind}_HOME"] = SCRATCH.name
    for folder in "core", "cli", "tui", "renderers":
        compileall.compile_dir(HERE.parent / folder, quiet=1)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"LangGraph {version('langgraph')}, Python {platform.python_version()}, {machine}")
    for section in chosen:
        importlib.import_module(section).main()
