"""Where the notebooks and small data files that ship with the package are."""

import tomllib
from pathlib import Path
from typing import Any


def bundled(folder: str) -> Path:
    """The shipped ``"data"`` or ``"notebooks"`` folder: inside a wheel, beside it in a checkout.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> (cm.bundled("data") / "examples" / "simulated_library.log.gz").is_file()
    True
    """
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def bundled_toml(name: str) -> dict[str, Any]:
    """The content of a shipped TOML file, named without its suffix, as in ``"shop/printed"``."""
    return tomllib.loads((bundled("data") / f"{name}.toml").read_text(encoding="utf-8"))
