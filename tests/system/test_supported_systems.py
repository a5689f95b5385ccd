import platform
import runpy

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(
    ("python", "system", "machine", "version", "message"),
    [
        ("3.11.7", "Linux", "x86_64", "2.36", None),
        ("3.14.0", "Darwin", "arm64", "26.1", None),
        ("3.13.2", "Windows", "AMD64", "", None),
        ("3.9.6", "Darwin", "arm64", "15.0", "PYTHON="),
        ("3.15.1", "Linux", "x86_64", "2.41", "3.11 to 3.14"),
        ("3.12.1", "Darwin", "x86_64", "15.0", "Apple silicon"),
        ("3.12.1", "Linux", "x86_64", "", "glibc"),
        ("3.12.1", "Linux", "armv7l", "2.36", "64-bit"),
    ],
)
def test_a_system_without_wheels_is_told_so(monkeypatch, python, system, machine, version, message):
    monkeypatch.setattr(platform, "python_version", lambda: python)
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (version,))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", version))
    fault = runpy.run_path(str(ROOT / ".ci" / "check_system.py"))["fault"]()
    assert message in fault if message else fault is None
