"""roost backup and restore"""

import tarfile
import time
import zlib
from pathlib import Path

from roost.cli.options import parser_for
from roost.cli.output import print_json
from roost.client.backups import back_up, restore
from roost.formats.home import Home
from roost.wire.errors import RefusedError


def backup_command(arguments: list[str]) -> int:
    about = (
        "Save the queue, history, workflows, shares, members and configuration of the running pool.\n"
        "Run it on a control host. The file holds the pool's key: keep it private.\n"
        "It replaces an earlier backup, and no other file."
    )
    parser = parser_for("backup", about, "pool.tar.gz")
    parser.add_argument("file", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)
    if options.file.is_dir():
        raise RefusedError(f"{options.file} is a folder; name a file, such as {options.file / 'pool.tar.gz'}")
    if options.file.exists() and not _is_replaceable(options.file):
        raise RefusedError(
            f"{options.file} exists and is not a backup, so it is left alone; choose another name"
        )
    back_up(Home.locate(), options.file)
    size = options.file.stat().st_size
    print_json({"bytes": size}) if options.json else print(
        f"Saved the pool in {options.file} ({size:,} bytes)."
    )
    return 0


def _is_replaceable(file: Path) -> bool:
    """An earlier backup, or an empty file such as mktemp makes."""
    if not (file.is_file() and file.stat().st_size):
        return file.is_file()
    try:
        with tarfile.open(file, "r:gz") as archive:
            return any(member.name == "./manifest.json" for member in archive)
    except (tarfile.TarError, EOFError, zlib.error):
        return False


def restore_command(arguments: list[str]) -> int:
    about = (
        "Fill an empty home from a backup. The pool is then as it was at that moment:\n"
        "jobs submitted since are gone, and jobs that have finished since run again."
    )
    parser = parser_for("restore", about, "pool.tar.gz")
    parser.add_argument("file", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)
    manifest = restore(home := Home.locate(), options.file)
    if options.json:
        print_json(manifest)
    else:
        made = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(manifest.made_at))
        print(f"Restored the pool of {made} into {home.root}; `roost up` starts it.")
    return 0
