"""Makes NIXL, or `import mooncake.engine`, find Farside in this Python environment."""

import argparse
import importlib.metadata
import sys
import sysconfig
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
PLUGIN = "libplugin_FARSIDE.so"
LIBRARIES = "farside.libs"  # the plugin looks for this beside the name that it was opened by
OLDEST_NIXL = (1, 4)


def find_nixl_folders() -> list[Path]:
    """There is a wheel for each version of CUDA."""
    folders: set[Path] = set()
    for wheel in importlib.metadata.distributions():
        if not (wheel.name or "").startswith("nixl"):
            continue
        plugins = [file for file in wheel.files or () if file.name == "libplugin_UCX.so"]
        if plugins and tuple(map(int, wheel.version.split(".")[:2])) < OLDEST_NIXL:
            sys.exit(f"farside: {wheel.name} {wheel.version} has another interface; install NIXL 1.4 or later")
        folders |= {Path(str(plugin.locate())).parent for plugin in plugins}
    if not folders:
        sys.exit("farside: NIXL's wheel is not installed here; install it, or name its plugins' --folder")
    return sorted(folders)


def switch_nixl(on: bool, folder: Path | None) -> None:
    for each in [folder] if folder else find_nixl_folders():
        for name in LIBRARIES, PLUGIN:
            if (each / name).is_symlink():
                (each / name).unlink()
            if on and (PACKAGE / name).exists():
                (each / name).symlink_to(PACKAGE / name)
        print(f"NIXL {'has' if on else 'no longer has'} the backend FARSIDE in {each}")


def switch_mooncake(on: bool, folder: Path | None) -> None:
    hook = (folder or Path(sysconfig.get_path("purelib"))) / "farside-mooncake.pth"
    if on:
        hook.write_text(f"import sys; sys.path.insert(0, {str(PACKAGE / 'dropin')!a})\n")
    else:
        hook.unlink(missing_ok=True)
    print(f"mooncake.engine is {'now' if on else 'no longer'} Farside's, by {hook}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m farside", description=__doc__)
    parser.add_argument("action", choices=["enable", "disable"])
    parser.add_argument("interface", choices=["nixl", "mooncake"])
    parser.add_argument("--folder", type=Path, help="NIXL's folder of plugins, or a site-packages folder")
    arguments = parser.parse_args()
    switch = switch_nixl if arguments.interface == "nixl" else switch_mooncake
    try:
        switch(arguments.action == "enable", arguments.folder)
    except OSError as error:
        sys.exit(f"farside: {error}; it needs a folder that exists, and that you may write to")


if __name__ == "__main__":
    main()
