"""What Docker does with users, owners and named volumes, after moby's daemon/create_unix.go.

Compose creates every container, in the order of `depends_on`, before it starts any. To create
one, the engine makes its working directory as root, if the image lacks it. Then each named volume
that is still empty takes the contents, owner and mode of any folder that it covers.

Modes are those of the real folders. Owners are only recorded, so that any user can run this.
"""

import re
from graphlib import TopologicalSorter
from pathlib import Path

from tests.support import ROOT

ROOTS = (0, 0o755)


def dockerfile(service):
    return (ROOT / service["build"]["dockerfile"]).read_text() if "build" in service else ""


def uid(service, name):
    return int(
        name if name.isdigit() else re.search(rf"--uid (\d+).* {name}", dockerfile(service))[1]
    )


def user_of(service):
    in_image = ["0", *re.findall(r"^USER (\S+)", dockerfile(service), re.MULTILINE)][-1]
    return uid(service, service.get("user", in_image).partition(":")[0])


def folders_of(service):
    """The owner and mode of each folder of a new container that a volume might cover."""
    made = re.findall(r"install -d -o (\w+) -m (\d+) (.+)", dockerfile(service))
    folders = {
        Path(path): (uid(service, owner), int(mode, 8))
        for owner, mode, paths in made
        for path in paths.split()
    }
    working = Path(service.get("working_dir", "/"))
    return dict.fromkeys([working, *working.parents], ROOTS) | folders


class Volumes:
    def __init__(self, folder, services):
        self._folder, self._owners, self._writers = folder, {}, {}
        needs = {name: service.get("depends_on", ()) for name, service in services.items()}
        for name in TopologicalSorter(needs).static_order():
            self._create(services[name])

    def admit(self, service):
        """Raise unless this service's user can read its volumes, and write those that it may."""
        user = user_of(service)
        for volume, mount in self._mounts(service):
            writes = not mount.get("read_only")
            for path in (volume, *volume.rglob("*")):
                owner = self._owners.setdefault(path, self._writers.get(volume))
                bits = path.stat().st_mode >> (6 if owner == user else 0)
                if user and not bits & (2 if writes else 4):
                    raise PermissionError(f"{user} cannot {'write' if writes else 'read'} {path}")
            if writes:
                self._writers[volume] = user

    def _create(self, service):
        folders = folders_of(service)
        for volume, mount in self._mounts(service):
            if not volume.exists():
                self._make(volume, *ROOTS)
            if not any(volume.iterdir()) and not mount.get("volume", {}).get("nocopy"):
                for path in sorted(p for p in folders if p.is_relative_to(mount["target"])):
                    self._make(volume / path.relative_to(mount["target"]), *folders[path])

    def _make(self, path, owner, mode):
        path.mkdir(exist_ok=True)
        path.chmod(mode)
        self._owners[path] = owner

    def _mounts(self, service):
        named = (mount for mount in service.get("volumes", ()) if mount["type"] == "volume")
        return [(self._folder / mount["source"], mount) for mount in named]
