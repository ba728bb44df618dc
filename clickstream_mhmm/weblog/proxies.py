"""What only the whole log shows: whether a proxy stands before the server."""

import polars as pl

from .logs.addresses import are_public

_MANY_AGENTS = 10


def behind_proxies(views: pl.DataFrame) -> tuple[pl.Series, list[str]]:
    """Each view's client, with its ``origin`` in place of a proxy's address, and what to say.

    ``origin`` is the forwarded address, and ``has_port`` marks those that may be a backend's.
    """
    clients = views["client"].cast(pl.String)
    notes = []
    rows = views.select(pl.col("client", "origin").cast(pl.String), "has_port").with_row_index()
    rows = rows.filter(pl.col("origin") != pl.col("client"))
    is_public = are_public(rows["origin"])
    public = rows.filter(is_public)
    private = rows.filter(~is_public & ~rows["has_port"])
    # A CDN's edges have public addresses. They show by forwarding most of the traffic.
    plain = public.filter(~pl.col("has_port"))["origin"]
    if len(plain) * 2 <= len(views) or plain.n_unique() == 1:
        public = public.filter(~are_public(public["client"]))
    # In an intranet the visitors are private too, but they outnumber the proxies.
    private = private.filter(~are_public(private["client"]))
    is_intranet = private["origin"].n_unique() > private["client"].n_unique()
    if len(taken := pl.concat([public, private]) if is_intranet else public):
        clients.scatter(taken["index"], taken["origin"])
        notes.append(
            f"{len(taken):,} of {len(views):,} requests for pages came through a proxy or CDN, so "
            "their forwarded address is taken as the visitor's."
        )
    return clients.cast(views["client"].dtype), notes


def hidden_visitors(views: pl.DataFrame) -> list[str]:
    """A note if one private address has all views, or a few with many agents have most."""
    busiest = views.group_by("client").agg(pl.len(), n_agents=pl.col("user_agent").n_unique())
    busiest = busiest.top_k(10, by="len")
    is_crowd = (pl.col("n_agents") >= _MANY_AGENTS) | (pl.col("len") == len(views))
    proxies = busiest.filter(~are_public(busiest["client"].cast(pl.String)), is_crowd)
    if proxies["len"].sum() * 2 <= len(views):
        return []
    return [
        "Most page views have the private address of a proxy, so visitors cannot be told apart by "
        "address. Have the server log X-Forwarded-For, or tell visitors by a cookie or login."
    ]
