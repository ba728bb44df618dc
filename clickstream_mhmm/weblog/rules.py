"""The rules of the cleaning: the name of each one's switch, and its step in the funnel."""

# The steps without a switch remove what could not be made into a session.
NO_PATH = "no request"
NO_VISITOR = "no address, login or cookie"

SWITCHES = {
    "assets": "asset or download",
    "downloads": "asset or download",
    "errors": "error",
    "redirects": "redirect",
    "ranges": "range or beacon",
    "methods": "not GET or POST",
    "dotfiles": "hidden file",
    "frameworks": "call by a script",
    "headers": "no page, by its headers",
    "overlap": "the same line in another file",
    "prefetch": "prefetch",
    "rsc": "prefetch",
    "parts": "part of a page",
    "bursts": "prefetch",
    "forwards": "automatic forward",
    "heartbeats": "heartbeat",
    "robot-list": "robot: agent on the list",
    "robots-txt": "robot: asked for /robots.txt",
    "speed": "robot: too many pages a minute",
    "agent-changes": "robot: quick changes of agent",
    "disguises": "robot: no referrers and no assets",
}
