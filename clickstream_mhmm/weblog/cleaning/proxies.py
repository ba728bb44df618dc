"""What only the whole log shows: whether a proxy stands before the server."""

from dataclasses import replace

import polars as pl
from polars import col

from ..logs.addresses import are_public
from ..recipe import Names, Recipe

_MANY_AGENTS = 10


def behind_proxies(held: pl.DataFrame, recipe: Recipe) -> tuple[pl.DataFrame, Recipe]:
    """The requests with their ``origin``, the forwarded address, in place of a proxy's.

    A ``private`` proxy stands before the internet, one in an ``intranet`` before private visitors,
    and the edge of a ``cdn`` is public. The recipe says which of them there are.
    """
    rows = held.filter(col.origin != col.client)
    from_outside = are_public(rows["origin"])
    is_private = ~are_public(rows["client"])
    rows = rows.with_columns(
        private=is_private & from_outside,
        intranet=is_private & ~from_outside & ~col.has_port,  # with a port, it may be a backend
        cdn=from_outside & is_private.ne_missing(True),
    )
    if not (recipe.format or recipe.proxies):
        views = rows.filter(col.reason.is_null())
        recipe = replace(recipe, proxies=_infer_proxies(views, held["reason"].null_count()))
    is_proxy = col.held.is_in(
        rows.filter(pl.any_horizontal(False, *recipe.proxies))["held"].implode()
    )
    return held.with_columns(client=pl.when(is_proxy).then("origin").otherwise("client")), recipe


def _infer_proxies(forwarded: pl.DataFrame, n_views: int) -> Names:
    """The kinds of proxy that stand before the server."""
    public = forwarded.filter(col.private | col.cdn, ~col.has_port)
    inside = forwarded.filter("intranet")
    is_there = {
        "private": forwarded["private"].any(),
        # In an intranet the visitors are private too, but they outnumber the proxies.
        "intranet": inside.n_unique("origin") > inside.n_unique("client"),
        # A CDN's edges show by forwarding most of the traffic.
        "cdn": 2 * len(public) > n_views and public.n_unique("origin") > 1,
    }
    return tuple(filter(is_there.get, is_there))


def hidden_visitors(views: pl.DataFrame) -> list[str]:
    """A note if most views come from addresses of many agents, or all from a private one."""
    clients = views.group_by("client").agg(pl.len(), n_agents=col.user_agent.n_unique())
    is_alone = len(clients) == 1 and False in are_public(clients["client"])
    crowds = clients.filter((col.n_agents >= _MANY_AGENTS) | is_alone)
    if 2 * crowds["len"].sum() <= len(views):
        return []
    return [
        f"Most page views come from only {len(crowds):,} of the addresses, as from a proxy or CDN, "
        "so visitors cannot be told apart by address. Have the server log X-Forwarded-For, or tell "
        "visitors by a cookie or login."
    ]
