"""The usual names of columns, JSON keys and W3C fields, for tables and logs alike."""

import re
from collections.abc import Iterable
from functools import lru_cache

_URL = (
    "request(line)? (client)?requestur[il] uristem (page|current)?ur[il](original)? "
    "(page)?path page"
)
_LABEL = (
    r"page(\d|id|name|title|type|location|category|group)|area|category|state|symbol|conceptname"
    "|(event|action|activity|screen)(name|type)?"
)
_LOGIN = "(remote|auth|client)?user(name)? userid"

# The fields of a request. The names of each are regular expressions for a name in lower case and
# without punctuation. They are parted by spaces, and an earlier one is the better.
REQUEST_NAMES = {
    "time": "(edge)?start(utc|time(stamp)?) "
    "(event|click)?(time(stamp|local|utc|iso8601)?|datetime)|ts msec|(elapsed)?seconds",
    "date": "(event|click|visit|log)?date(local)?",
    "client": "client(ip|host) clientaddr(ess)?|client remote(ip|addr(ess)?|host) "
    "(c|source)?ip(address)?|address cdns",
    "forwarded_for": "x?forwardedfor|xff cfconnectingip|(true|x)clientip|x?realip",
    "user": _LOGIN,
    "method": "method",
    "host": "xhostheader v?host servername|hostname",
    "target": _URL,
    "query": "(uri)?query(string)?|args",
    "status": "(edgeresponse|downstream)?status(code)? response(status|code)?",
    "referrer": "referr?er|ref",
    "user_agent": "useragent(original)?|ua agent",
    "cookie": "cookie",
    "purpose": "(sec|x)?purpose|xmoz",
    "destination": "secfetchdest",
    # A bare content_type is mostly that of a form which was posted.
    "response_type": "(sc|senthttp|resp(onse)?(headers)?|edgeresponse|downstream)contenttype"
    "|responsetype",
    "request_source": "(client)?requestsource",
    # What ``read_logs`` adds, so that its requests can be saved and read again.
    "format": "format",
    "logs_referrer": "logsreferrer",
    "file_number": "filenumber",
}
_NAMES = REQUEST_NAMES | {
    "session": "(ga|user)?(session|visit)(id|key|number)?|id(session|visit)|case(id|conceptname)?",
    "person": f"{_LOGIN} (user|visitor|customer|student|respondent|participant)(id|(full)?name)?"
    "|cookie(id)?|(userpseudo|distinct|anonymous|device|client)id",
    "order": "order|step|position|seq(uence)?|click(number)?",
    "page": f"{_URL} {_LABEL}",
    "steps": f"{_URL} {_LABEL} t|step|click",
    "event_id": "(insert|event|message)id|uuid",
    "sequence": "sequence|seq|journey",
    # Numbers in a column of such a name are codes: country 29 is not more than country 12.
    "code": "(country|region|month|weekday|device|browser|category|colou?r)"
    "(type|category|id|code)?",
}
_PREFIX = "(cs|sc|http|(client)?request)*"
_ABOUT_THE_SERVER = r"(host|server|destination|upstream|resp\w*headers)\.(?!content.?type)"


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(1 << 14)
def _rank(role: str, column: str) -> tuple[int, int] | None:
    """How well a name suggests a role, the best being lowest; ``None`` if it does not.

    The whole name must match, less a remark in brackets and the keys that it is nested in.
    """
    if re.match(_ABOUT_THE_SERVER, column.replace("_", ""), re.IGNORECASE):
        return None
    keys = re.split("[.:]", re.sub(r"\s+\(.*\)$", "", column))
    if role == "page" and keys[0] == "case":  # XES names a case as it does an activity
        return None
    spellings = [plain_name("".join(part)) for part in (keys, keys[-2:], keys[-1:])]
    for rank, usual in enumerate(_NAMES.get(role, role).split()):
        if any(re.fullmatch(f"{_PREFIX}({usual})", spelling) for spelling in spellings):
            return rank, len(keys)
    return None


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns whose names suggest a role, in their own order."""
    return [column for column in columns if _rank(role, column)]


def is_known(column: str) -> bool:
    """Whether a name suggests any role."""
    return any(_rank(role, column) for role in _NAMES)


def best_first(role: str, columns: Iterable[str]) -> list[str]:
    return sorted(columns, key=lambda column: (_rank(role, column) or (0, 0), column))


@lru_cache(1 << 12)
def request_field(column: str) -> str | None:
    """The field of a request that a name suggests."""
    return next((role for role in REQUEST_NAMES if _rank(role, column)), None)


def request_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    """For each field of a request, the columns whose names suggest it, the best first."""
    found: dict[str, list[str]] = {}
    for column in columns:
        if role := request_field(column):
            found.setdefault(role, []).append(column)
    return {role: best_first(role, names) for role, names in found.items()}
