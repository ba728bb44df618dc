"""Log formats given by a format string, as tables of regular expressions.

A format's ``cut`` gives the ``row``, the ``time`` and the raw fields of lines. Those that do not
fit are left out, or have no time.
"""

import re
import shlex
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from polars import col

from ...support.notes import Option, Refusal
from ..names import request_field
from ..series import per_value
from ..times import COMMON, server_times
from .addresses import ADDRESSES, WITH_PORT
from .escapes import unescape
from .records import Reading, or_null

# Quoted anywhere among the extra fields, or bare as the first of them.
_FORWARDED = rf'(?:^ | ")({ADDRESSES})(?:[ "]|$)'


class _Directive(NamedTuple):
    field: str | None
    plain: str
    tolerant: str = ""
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
    "s": _Directive("status", r"[0-9]{3}|-", rank=1),
    ">s": _Directive("status", r"[0-9]{3}|-"),
    "b": _Directive(None, r"[0-9]+|-"),
    "v": _Directive("host", r'[^ \t,"/]+'),
    "{vhost}x": _Directive("host", _HOST, _HOSTS),
    "{content-type}o": _Directive("response_type", _ANY),
    "{target}x": _Directive("target", r"(?:[/*-]|[a-z]+://)[^ \t]*", rank=1),
    "{unquoted}x": _Directive(None, r'(?: [^"]*)?'),
    "{rest}x": _Directive("rest", r'(?: [^"]*(?:"[^"]*"[^"]*)*)?'),
}
# %{?}q stands for nginx's $is_args$args, which is a dash for a query that is not there.
_SURROUNDED = {"t": r"\[{}\]", "q": r"(?:\?{})?", "?q": r"(?:\?{}|-)?"}
_SYNONYMS = {
    "a": "h",
    "{c}h": "{c}a",
    "B": "b",
    "O": "b",
    "p": "b",
    "V": "v",
    "{host}i": "v",
    "{args}x": "q",
    "{?}q": "q",
}
# A header gives one of these fields if it has a usual name for it.
_FROM_HEADERS = ("referrer", "user_agent", "cookie", "forwarded_for", "purpose", "destination")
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

    def n_fitting(self, text: pl.Series) -> int:
        return int(text.str.contains(self.pattern).sum())

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        parts = lines["text"].str.splitn('"', len(self.pieces)).struct.unnest()
        fits = ~lines["text"].str.contains("\\", literal=True)
        rows = lines.select("row")
        for piece, part in zip(self.pieces, parts, strict=True):
            if whole := re.fullmatch(r"\(\?P<(\w+)>\.\*\?\)", piece):
                rows = rows.with_columns(part.alias(whole[1]))
            elif "(?P<" in piece:
                found = part.str.extract_groups(f"^{piece}$").struct.unnest()
                fits &= found.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                rows = rows.hstack(found)
            else:
                fits &= part.str.contains(f"^{piece}$").fill_null(False)
        if not fits.all():
            odd = lines.filter(~fits).select("row", col.text.str.extract_groups(self.pattern))
            odd = odd.unnest("text")
            texts = odd.select(r"^(referrer|user_agent|user|cookie\d*)$")
            odd = odd.with_columns(per_value(one, unescape, "\\") for one in texts)
            rows = pl.concat([rows.filter(fits), odd])
        if self.cookies:
            pairs = (f"{c}=" + or_null(col(f"cookie{n}")) for n, c in enumerate(self.cookies))
            jar = pl.concat_str(or_null(col("^cookie$")), *pairs, separator="; ", ignore_nulls=True)
            rows = rows.with_columns(cookie=jar)
        if "rest" in rows:
            rows = rows.with_columns(forwarded_for=col.rest.str.extract(_FORWARDED))
        if self.name.startswith("vhost"):
            rows = _with_two_addresses(rows)
        stamps = rows.select(pl.concat_str(r"^time\d+$", separator=" ")).to_series()
        time = server_times(stamps, self.time_format, reading.recipe.timezone)
        return rows.with_columns(time=time)


def _with_two_addresses(rows: pl.DataFrame) -> pl.DataFrame:
    """An address in the virtual host's place is a forwarded one, or the peer's before brackets."""
    is_list = col.host.str.contains(f"^{ADDRESSES}$") & ~col.host.str.contains(WITH_PORT)
    in_brackets = col.client.str.starts_with("(")
    listed = pl.when(in_brackets).then(col.client.str.strip_chars("()")).when(is_list).then("host")
    return rows.with_columns(
        forwarded_for=pl.coalesce(listed, "^forwarded_for$"),
        client=pl.when(in_brackets).then("host").otherwise("client"),
        host=pl.when(~is_list, ~in_brackets).then("host"),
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
    text = re.sub(r"\$\{?is_args\}?\$(?:args|query_string)", "%{?}q", text)
    text = re.sub(r"(%\{sec\}t)\.%\{[mu]sec_frac\}t", r"\1", text)
    return re.sub(r"\$(?:\{(\w+)\}|(\w+))", variable, text)


def compile_format(log_format: str, name: str = "custom") -> FormatString:
    """The format of a format string, alone or as it stands in the server's configuration."""
    tokens = _TOKEN.findall(_as_apache(log_format))
    fields, times, cookies = _chosen(tokens)
    if not times or {"request", "target"}.isdisjoint(fields.values()):
        raise ValueError(
            f"The log format {log_format!r} needs a time (%t) and a request (%r or %U). "
            "Copy the LogFormat or log_format line from the server's configuration."
        )
    literals = [token[-1] for token in tokens]
    pattern = ""
    pieces = [""]
    for at, (modifier, argument, letter, literal) in enumerate(tokens):
        if literal == '"':
            pattern += literal
            pieces.append("")
            continue
        plain = tolerant = pl.escape_regex(literal)
        if letter:
            _, plain, tolerant, _ = _directive(modifier, argument, letter)
            if literals[at - 1 : at + 2] == ['"', "", '"'] and letter not in "rtq":
                plain, tolerant = _ANY, ""  # between quotes, any value may be empty
            if plain == _ANY and len(pieces) % 2 == 0:
                tolerant = tolerant or _QUOTED
        group = f"(?P<{fields[at]}>{{}})" if at in fields else "(?:{})"
        group = _SURROUNDED.get(argument + letter, "{}").format(group)
        pattern += group.format(tolerant or plain)
        pieces[-1] += group.format(plain)
    return FormatString(name, " ".join(times), f"^{pattern}$", tuple(pieces), cookies)


def _chosen(tokens: list[tuple[str, ...]]) -> tuple[dict[int, str], list[str], tuple[str, ...]]:
    """The field of each token that counts, the time's spellings, and the cookies' names."""
    ranked = []
    times: dict[str, int] = {}
    cookies = {}
    for at, (modifier, argument, letter, _) in enumerate(tokens):
        field, _, _, rank = _directive(modifier, argument, letter)
        if letter == "t":
            spelling = re.sub("^(begin|end):?", "", argument) or COMMON
            times.setdefault(_TIME_WORDS.get(spelling, spelling), at)
        elif letter == "C":
            cookies[argument] = at
        elif field:
            ranked.append((rank, at, field))
    # Where a request is given as well as its parts, it replaces them later.
    best = {field: at for _, at, field in sorted(ranked, reverse=True)}
    times = next(({whole: times[whole]} for whole in _WHOLE_TIMES if whole in times), times)
    best |= {f"time{n}": at for n, at in enumerate(times.values())}
    best |= {f"cookie{n}": at for n, at in enumerate(cookies.values())}
    return {at: field for field, at in best.items()}, list(times), tuple(cookies)


def _directive(modifier: str, argument: str, letter: str) -> _Directive:
    if letter == "t" and argument:
        return _Directive("time", " +".join([_WORD] * len(argument.split())))
    if letter == "i" and (field := request_field(argument)) in _FROM_HEADERS:
        return _Directive(field, _ANY, rank="forwarded" not in argument.lower())
    key = f"{{{argument.lower()}}}{letter}" if argument else letter
    key = ">s" if letter == "s" and ">" in modifier else _SYNONYMS.get(key, key)
    return _DIRECTIVES.get(key, _Directive(None, _ANY if letter in "ioenC" else _WORD))


_COMMON = '%h %l %u %t "%r" %>s %b'
_COMBINED = _COMMON + ' "%{Referer}i" "%{User-Agent}i"%{rest}x'
_BALANCER = '%{iso}t %x %h:%p %x %x %x %x %s %x %b %b "%r" "%{User-Agent}i"%{rest}x'
FORMAT_STRINGS = (
    compile_format(_COMBINED, "combined"),
    compile_format("%{vhost}x " + _COMBINED, "vhost_combined"),
    compile_format(_COMMON + "%{unquoted}x", "common"),
    compile_format("%{vhost}x " + _COMMON + "%{unquoted}x", "vhost_common"),
    compile_format("%x " + _BALANCER, "alb"),
    compile_format(_BALANCER, "alb"),
)
