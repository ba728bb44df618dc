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
    rows = held.select(col("client", "origin").cast(pl.String), "has_port", "reason", "held")
    rows = rows.filter(col.origin != col.client)
    from_outside = are_public(rows["origin"])
    is_private = ~are_public(rows["client"])
    proxy = (
        pl.when(is_private & from_outside)
        .then(pl.lit("private"))
        .when(is_private & ~from_outside & ~rows["has_port"])  # with a port, it may be a backend
        .then(pl.lit("intranet"))
        .when(from_outside)
        .then(pl.lit("cdn"))
    )
    rows = rows.with_columns(proxy=proxy)
    if not (recipe.format or recipe.proxies):
        views = rows.filter(col.reason.is_null())
        recipe = replace(recipe, proxies=_infer_proxies(views, held["reason"].null_count()))
    if len(rows := rows.filter(col.proxy.is_in(recipe.proxies))):
        clients = held["client"].cast(pl.String).scatter(rows["held"], rows["origin"])
        held = held.with_columns(clients.cast(pl.Categorical))
    return held, recipe


def _infer_proxies(forwarded: pl.DataFrame, n_views: int) -> Names:
    """The kinds of proxy that stand before the server."""
    public = forwarded.filter(col.proxy != "intranet", ~col.has_port)["origin"]
    inside = forwarded.filter(proxy="intranet")
    is_there = {
        "private": "private" in forwarded["proxy"],
        # In an intranet the visitors are private too, but they outnumber the proxies.
        "intranet": inside["origin"].n_unique() > inside["client"].n_unique(),
        # A CDN's edges show by forwarding most of the traffic.
        "cdn": 2 * len(public) > n_views and public.n_unique() > 1,
    }
    return tuple(kind for kind in is_there if is_there[kind])


def hidden_visitors(views: pl.DataFrame) -> list[str]:
    """A note if most views come from addresses of many agents, or all from a private one."""
    clients = views.group_by("client").agg(pl.len(), n_agents=col.user_agent.n_unique())
    is_alone = len(clients) == 1 and are_public(clients["client"]).eq_missing(False).item()
    crowds = clients.filter((col.n_agents >= _MANY_AGENTS) | is_alone)
    if 2 * crowds["len"].sum() <= len(views):
        return []
    return [
        f"Most page views come from only {len(crowds):,} of the addresses, as from a proxy or CDN, "
        "so visitors cannot be told apart by address. Have the server log X-Forwarded-For, or tell "
        "visitors by a cookie or login."
    ]
