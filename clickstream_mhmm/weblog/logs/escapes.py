"""Undoing the backslash escapes of Apache, nginx and JSON."""

import json
import re

_ESCAPES = re.compile(r'(?:\\x[0-9a-fA-F]{2})+|(?:\\u[0-9a-fA-F]{4})+|\\[\\"/tnr]')


def _characters(match: re.Match[str]) -> str:
    if match[0].startswith(r"\x"):
        return bytes.fromhex(match[0].replace(r"\x", "")).decode(errors="replace")
    # Half of a surrogate pair is no character.
    return str(json.loads(f'"{match[0]}"').encode(errors="replace").decode())


def unescape(text: str) -> str:
    return _ESCAPES.sub(_characters, text)
