"""Real virtual environments that take no time to make, out of links to installed packages."""

import functools
import subprocess
import sys
import venv
from importlib import metadata

from packaging.requirements import Requirement


@functools.cache
def brought_by(name):
    """The top-level files and folders of a distribution, and of all that it requires."""
    installed = metadata.distribution(name)
    tops = {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
    places = {installed.locate_file(top) for top in tops}
    for needed in map(Requirement, installed.requires or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            places |= brought_by(needed.name)
    return places


def make_environment(folder, *distributions):
    """Returns its interpreter."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for place in {place for name in distributions for place in brought_by(name)}:
        (packages / place.name).symlink_to(place)
    return folder / "bin" / "python"


def can_import(python, module):
    words = [python, "-P", "-c", f"import {module}"]
    return subprocess.run(words, capture_output=True).returncode == 0


def pretend_version(python, minor):
    """Have an environment's interpreter report another version, as its probe reads it."""
    packages = python.parents[1] / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    (packages / "version.pth").write_text(f"import sys; sys.version_info = (3, {minor}, 0)\n")
