"""Log formats given by a format string, as tables of regular expressions.

A format's ``cut`` keeps the lines that fit, as their ``line`` number, ``time`` and raw fields.
"""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import polars as pl

from ...support.notes import Option, Refusal
from ..times import COMMON, server_times
from .records import Reading, or_null

TEXT = pl.col("text")
_TIMES = pl.col(r"^time\d+$")


class _Directive(NamedTuple):
    field: str | None
    plain: str
    tolerant: str | None = None
    rank: int = 0  # of the directives that give one field, the first of the lowest rank counts


_WORD = r"[^ \t]+"
_HOST = r'[^ \t,"]+'
_HOSTS = rf"{_HOST}(?: ?, ?{_HOST})*"
_QUOTED = r'(?:[^"\\]|\\.)*'
_ANY = ".*?"
_DIRECTIVES = {
    "h": _Directive("client", _HOST, _HOSTS),
    "{c}a": _Directive("client", _HOST, rank=1),
    # No dots or colons, so that a virtual host cannot push the address into this place.
    "l": _Directive(None, r"[^ \t.:]+"),
    # A name may hold spaces, but not the "- -" of another line run into this one.
    "u": _Directive("user", _WORD, rf"(?:{_WORD}(?: [^ \t-][^ \t]*)*?)?"),
    "t": _Directive("time", r"[^\[\]]+"),
    # Old servers leave a quote in the target unescaped.
    "r": _Directive("request", _ANY, r'(?:[^"\\]|\\.|[^ ]"+)*?'),
    "m": _Directive("method", _WORD),
    # This path is decoded, so it may hold spaces, and it may have been rewritten.
    "U": _Directive("target", r"[^ \t?]+?", r'[^\t?"]+?', rank=2),
    "q": _Directive("query", r"[^ \t]*"),
    "{args}x": _Directive("query", r"[^ \t]*"),
    "s": _Directive("status", r"[0-9]{3}|-", rank=1),
    ">s": _Directive("status", r"[0-9]{3}|-"),
    "b": _Directive(None, r"[0-9]+|-"),
    "v": _Directive("host", r'[^ \t,"/]+'),
    "{vhost}x": _Directive("host", _HOST, _HOSTS),
    "{referer}i": _Directive("referrer", _ANY),
    "{user-agent}i": _Directive("user_agent", _ANY),
    "{cookie}i": _Directive("cookie", _ANY),
    "{x-forwarded-for}i": _Directive("forwarded_for", _ANY),
    "{x-real-ip}i": _Directive("forwarded_for", _ANY, rank=1),
    "{sec-purpose}i": _Directive("purpose", _ANY),
    "{sec-fetch-dest}i": _Directive("destination", _ANY),
    "{content-type}o": _Directive("response_type", _ANY),
    "{target}x": _Directive("target", r"(?:[/*-]|[a-z]+://)[^ \t]*", rank=1),
    "{unquoted}x": _Directive(None, r'(?: [^"]*)?'),
    "{rest}x": _Directive("rest", r'(?: [^"]*(?:"[^"]*"[^"]*)*)?'),
}
# nginx writes a dash for a query that is not there.
_SURROUNDED = {"t": r"\[{}\]", "q": r"(?:\?{})?", "{is_args}q": r"(?:\?{}|-)?"}
_SYNONYMS = {
    **{"a": "h", "{c}h": "{c}a", "B": "b", "O": "b", "V": "v", "{host}i": "v", "{is_args}q": "q"},
    **dict.fromkeys(["{cf-connecting-ip}i", "{true-client-ip}i", "{x-client-ip}i"], "{x-real-ip}i"),
    **dict.fromkeys(["{purpose}i", "{x-purpose}i", "{x-moz}i"], "{sec-purpose}i"),
}
_NGINX = {
    "remote_addr": "%h",
    "remote_user": "%u",
    "time_local": f"%{{{COMMON}}}t",
    "time_iso8601": "%{iso}t",
    "msec": "%{sec}t",
    "request": "%r",
    "request_method": "%m",
    "request_uri": "%{target}x",
    "uri": "%U",
    "args": "%{args}x",
    "query_string": "%{args}x",
    "server_protocol": "%H",
    "status": "%s",
    "host": "%v",
    "server_name": "%v",
    "sent_http_content_type": "%{content-type}o",
}
_TIME_WORDS = {"sec": "s", "msec": "ms", "usec": "us", "msec_frac": "%3f", "usec_frac": "%6f"}
# Each of these is a time by itself, the finest first.
_WHOLE_TIMES = ("us", "ms", "s", "iso", COMMON)
_TOKEN = re.compile(r"%([<>!\d,]*)(?:\{([^}]*)\})?[<>]?([a-zA-Z])|%?(.)", re.DOTALL)


@dataclass(frozen=True)
class FormatString:
    """A format compiled from an Apache ``LogFormat`` or nginx ``log_format`` string.

    ``pattern`` matches a whole line. Capturing is slow over long fields, so ordinary lines are
    split at their quotes first, and ``pieces`` holds a pattern for each part.
    """

    name: str
    time_format: str
    pattern: str
    pieces: tuple[str, ...]
    cookies: tuple[str, ...]
    is_usable = True

    def n_fitting(self, text: pl.Series) -> int:
        return int(text.str.contains(self.pattern).sum())

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        parts = lines["text"].str.splitn('"', len(self.pieces)).struct.unnest()
        fits = ~lines["text"].str.contains('\\"', literal=True)
        quick = lines.select("line")
        for piece, part in zip(self.pieces, parts, strict=True):
            if whole := re.fullmatch(rf"\(\?P<(\w+)>{re.escape(_ANY)}\)", piece):
                quick = quick.with_columns(part.alias(whole[1]))
            elif "(?P<" in piece:
                found = part.str.extract_groups(f"^{piece}$").struct.unnest()
                fits &= found.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                quick = quick.with_columns(found)
            else:
                fits &= part.str.contains(f"^{piece}$").fill_null(False)
        if not fits.all():
            slow = lines.filter(~fits).select("line", TEXT.str.extract_groups(self.pattern))
            slow = slow.unnest("text").filter(pl.any_horizontal(_TIMES.is_not_null()))
            quick = pl.concat([quick.filter(fits), slow])
        if self.cookies:
            pairs = (f"{c}=" + or_null(pl.col(f"cookie{n}")) for n, c in enumerate(self.cookies))
            whole_header = or_null(pl.col("^cookie$"))
            jar = pl.concat_str(whole_header, *pairs, separator="; ", ignore_nulls=True)
            quick = quick.with_columns(cookie=jar)
        stamps = quick.select(pl.concat_str(_TIMES, separator=" ")).to_series()
        return quick.with_columns(
            time=server_times(stamps, self.time_format, reading.recipe.timezone)
        )


def _as_apache(log_format: str) -> str:
    """A format as Apache spells it, from either server's string or line of configuration."""
    text = log_format.strip()
    if directive := re.fullmatch(r'LogFormat\s+"(.*)"(?:\s+\S+)?', text):
        text = directive[1]
    elif directive := re.fullmatch(r"(?s)(?:log_format\s+\S+\s+|(?='))(.*)", text):
        try:
            words = shlex.split(directive[1], comments=True)
        except ValueError:
            raise Refusal(
                "A quote in ", Option("log_format"), " is not closed. Paste all its lines."
            ) from None
        text = "".join(word for word in words if not word.startswith("escape=")).removesuffix(";")

    def variable(match: re.Match[str]) -> str:
        kind, _, name = (match[1] or match[2]).partition("_")
        named = {"http": f"%{{{name.replace('_', '-')}}}i", "cookie": f"%{{{name}}}C"}
        return _NGINX.get(match[1] or match[2]) or named.get(kind, "%{other}i")

    text = text.replace('\\"', '"').replace("\\t", "\t")
    text = re.sub(r"\$\{?is_args\}?\$(?:args|query_string)", "%{is_args}q", text)
    text = re.sub(r"(%\{sec\}t)\.%\{[mu]sec_frac\}t", r"\1", text)
    return re.sub(r"\$(?:\{(\w+)\}|(\w+))", variable, text)


@cache
def compile_format(log_format: str, name: str = "custom") -> FormatString:
    """The format of a format string, alone or as it stands in the server's configuration."""
    tokens = _TOKEN.findall(_as_apache(log_format))
    directives = {at: _directive(*token[:3]) for at, token in enumerate(tokens) if not token[3]}
    fields, times, cookies = _chosen(tokens, directives)
    if not times or not {"request", "target"} & set(fields.values()):
        raise ValueError(
            f"The log format {log_format!r} needs a time (%t) and a request (%r or %U). "
            "Copy the LogFormat or log_format line from the server's configuration."
        )
    pattern = ""
    pieces = [""]
    for at, (_, argument, letter, literal) in enumerate(tokens):
        if literal:
            escaped = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", literal)
            pattern += escaped
            pieces[-1:] = [pieces[-1], ""] if literal == '"' else [pieces[-1] + escaped]
            continue
        _, plain, tolerant, _ = directives[at]
        if len(pieces) % 2 == 0:
            is_alone = [token[3] for token in tokens[at - 1 : at + 2]] == ['"', "", '"']
            if is_alone and letter not in "rtq":  # between quotes, any value may be empty
                plain = _ANY
                tolerant = None
            tolerant = tolerant or (_QUOTED if plain == _ANY else None)
        group = f"(?P<{fields[at]}>{{}})" if at in fields else "(?:{})"
        group = _SURROUNDED.get(f"{{{argument}}}{letter}" if argument else letter, "{}").format(
            group
        )
        pattern += group.format(tolerant or plain)
        pieces[-1] += group.format(plain)
    return FormatString(name, " ".join(times), f"^{pattern}$", tuple(pieces), cookies)


def _chosen(
    tokens: list[tuple[str, str, str, str]], directives: dict[int, _Directive]
) -> tuple[dict[int, str], list[str], tuple[str, ...]]:
    """The field of each directive that counts, the time's spellings, and the cookies' names."""
    best: dict[str | None, int] = {}
    for at in sorted(directives, key=lambda at: directives[at].rank):
        best.setdefault(directives[at].field, at)
    unused = {None, "time", *(("target", "method") if "request" in best else ())}
    fields = {at: str(field) for field, at in best.items() if field not in unused}
    times: dict[str, int] = {}
    for at in (at for at in directives if tokens[at][2] == "t"):
        spelling = re.sub("^(begin|end):?", "", tokens[at][1]) or COMMON
        times.setdefault(_TIME_WORDS.get(spelling, spelling), at)
    times = next(({whole: times[whole]} for whole in _WHOLE_TIMES if whole in times), times)
    cookies = [at for at in directives if tokens[at][2] == "C"]
    fields |= {at: f"time{n}" for n, at in enumerate(times.values())}
    fields |= {at: f"cookie{n}" for n, at in enumerate(cookies)}
    return fields, list(times), tuple(tokens[at][1] for at in cookies)


def _directive(modifier: str, argument: str, letter: str) -> _Directive:
    if letter == "t" and argument:
        return _Directive("time", " +".join([_WORD] * len(argument.split())))
    key = f"{{{argument.lower()}}}{letter}" if argument else letter
    key = ">s" if letter == "s" and ">" in modifier else _SYNONYMS.get(key, key)
    return _DIRECTIVES.get(key, _Directive(None, _ANY if letter in "ioenC" else _WORD))


_COMMON = '%h %l %u %t "%r" %>s %b'
_COMBINED = _COMMON + ' "%{Referer}i" "%{User-Agent}i"%{rest}x'
_BALANCER = '%{iso}t %x %h %x %x %x %x %s %x %b %b "%r" "%{User-Agent}i"%{rest}x'
_FORMATS = [
    ("combined", _COMBINED),
    ("vhost_combined", "%{vhost}x " + _COMBINED),
    ("common", _COMMON + "%{unquoted}x"),
    ("vhost_common", "%{vhost}x " + _COMMON + "%{unquoted}x"),
    ("alb", "%x " + _BALANCER),
    ("alb", _BALANCER),
]
FORMAT_STRINGS = tuple(compile_format(text, name) for name, text in _FORMATS)
