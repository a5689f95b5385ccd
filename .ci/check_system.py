"""Say, before pip fails, that the pinned libraries have no wheels for this system.

The Makefile runs this with whatever Python it was given, so it uses no recent syntax.
"""

import platform
import sys

PYTHONS = ((3, 11), (3, 14))


def numbers(version):
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def fault():
    python, machine = numbers(platform.python_version()), platform.machine().lower()
    if not PYTHONS[0] <= python <= PYTHONS[1]:
        return "Python 3.11 to 3.14. Name one, as in: make demo PYTHON=python3.13"
    if platform.system() == "Darwin" and (
        machine != "arm64" or numbers(platform.mac_ver()[0]) < (14,)
    ):
        return "macOS 14 or later on Apple silicon, since torch has no wheels for other Macs"
    if platform.system() == "Linux" and (
        machine not in ("x86_64", "aarch64") or numbers(platform.libc_ver()[1]) < (2, 28)
    ):
        return "64-bit x86 or Arm Linux with glibc 2.28 or later, as torch's wheels do"
    return None


if __name__ == "__main__" and fault():
    sys.exit("wearwire's full install needs " + fault() + ". `docker compose up` brings its own.")
