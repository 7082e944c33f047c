"""Whether a folder is on another machine's disk."""

from pathlib import Path

import psutil

_REMOTE = ("nfs", "cifs", "smb", "afs", "lustre", "gpfs", "ceph", "beegfs", "fuse.glusterfs", "fuse.sshfs")


def network_file_system(path: Path) -> str | None:
    """The type of the file system that holds `path`, if it is a network's."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    # Of two mounts at one place, the later hides the earlier.
    deepest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return deepest.fstype if deepest and deepest.fstype.startswith(_REMOTE) else None
