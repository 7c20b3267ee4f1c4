"""Where the package's own configuration files are."""

from pathlib import Path


def config_folder() -> Path:
    """`config/` in a checkout, or its copy in the install prefix's `share/`."""
    package = Path(__file__).resolve().parent
    installed = (prefix / "share" / "pidnet_ros" / "config" for prefix in package.parents)
    candidates = [package.parent / "config", *installed]
    return next((path for path in candidates if (path / "pidnet.yaml").is_file()), candidates[0])
