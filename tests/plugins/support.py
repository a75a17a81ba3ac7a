"""Running the command line, and installing packages where only the test sees them."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments, site=None, status=0, cwd=None):
    paths = [str(path) for path in (site, os.environ.get("PYTHONPATH")) if path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli(command, **options):
    return python("-m", "ooddetect", *command.split(), **options)


def install(project, site):
    """Build the wheel and unpack it, which is all that an installer would do, with no network."""
    python("-m", "hatchling", "build", "-t", "wheel", "-d", site, cwd=project)
    (wheel,) = site.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    wheel.unlink()
