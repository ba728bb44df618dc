"""Models as versioned JSON files. Version 2 only adds arguments to those of version 1."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...support.atomic import replacing

Model = TypeVar("Model")

FORMAT = "clickstream_mhmm.model"
FORMAT_VERSION = 2


def write_model(path: str | Path, kind: str, arguments: dict[str, Any]) -> None:
    """Write the file whole or not at all."""
    header = {"format": FORMAT, "version": FORMAT_VERSION, "model": kind}
    text = json.dumps(header | arguments, indent=1, default=np.ndarray.tolist)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_model(path: str | Path, kinds: Mapping[str, Callable[..., Model]]) -> Model:
    """Call the constructor that the file names, with the arguments that it holds."""
    try:
        saved = json.loads(Path(path).read_bytes())
        if saved.pop("format") != FORMAT:
            raise ValueError("it has another format")
        if (version := saved.pop("version")) <= FORMAT_VERSION:
            return kinds[saved.pop("model")](**saved)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a whole file from model.save: {error!r}") from error
    raise ValueError(f"{path} has format version {version}. Upgrade clickstream_mhmm to open it.")
