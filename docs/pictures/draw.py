"""Draws the manual's pictures: ``python draw.py guide`` or ``python draw.py real-data``.

Run the latter beside the folders eshop, msnbc and nasa that the commands of real-data.md write.
"""

import re
import sys
import textwrap
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd
from matplotlib.figure import Figure

import clickstream_mhmm as cm

HERE = Path(__file__).resolve().parent
CREDITS = {
    "eshop": "Clickstream Data for Online Shopping, UCI Machine Learning Repository\n"
    "(Łapczyński and Białowąs, 2013); sessions of two clicks or more",
    "msnbc": "MSNBC.com Anonymous Web Data, UCI Machine Learning Repository\n"
    "(D. Heckerman; thanks to msnbc.com); long sequences, repeats collapsed",
    "nasa": "NASA-HTTP trace, Internet Traffic Archive; 1 August 1995",
}


def save(figure: Figure, name: str) -> None:
    """Save a picture here, with its source on its lower edge."""
    credit = CREDITS.get(Path(name).stem)
    source = f"real data. {credit}" if credit else "simulated log of a public library"
    figure.text(0.01, -0.01, f"Source: {source}", va="top", size=7, color="0.4")
    figure.canvas.print_figure(HERE / name, dpi=130, bbox_inches="tight")


def guide() -> None:
    """Run the guide's own code, and keep each picture that it saves."""
    page = (HERE.parent / "guide.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    kind = type(cm.plots.new_figure()[0])
    with TemporaryDirectory() as scratch, chdir(scratch), patch.object(kind, "savefig", save):
        exec(code, {})


def by_profile(name: str) -> tuple[cm.Sequences, pd.Series]:
    """The sessions that were fitted, and the size of each profile, the largest first."""
    sessions = cm.read_events(f"{name}/sessions.csv", categorical="profile").with_length(2)
    profile = sessions.covariates["profile"].astype(str)
    sizes = profile.value_counts()
    ordered = pd.DataFrame({"profile": pd.Categorical(profile, sizes.index)})
    return sessions.with_covariates(ordered), sizes


def real_data() -> None:
    sessions, sizes = by_profile("eshop")
    figure = cm.plots.index_plot(sessions, by="profile", clicks=15)
    for axes, (name, n) in zip(figure.axes, sizes.items(), strict=True):
        title = f"{textwrap.fill(name, 22)}\n{n:,} sessions"
        axes.set_title(title, loc="left", size=8, weight="bold")
    save(figure, "eshop.png")

    sessions, sizes = by_profile("msnbc")
    profile = sessions.covariates["profile"].to_numpy()
    counts = {name: sessions[profile == name].symbol_counts() for name in sizes.index}
    clicks = pd.DataFrame(counts)
    clicks = clicks.loc[clicks.sum(axis=1).sort_values(ascending=False).index]
    shares = (clicks / clicks.sum()).T
    figure = cm.plots.transition_heatmap(shares, "", "Share of the profile's clicks")
    labels = [textwrap.fill(f"{name} ({n / sizes.sum():.0%})", 32) for name, n in sizes.items()]
    figure.axes[0].set_yticklabels(labels)
    figure.axes[0].images[0].set_clim(0, 0.85)
    save(figure, "msnbc.png")

    save(cm.plots.state_graphs(cm.load_model("nasa/model.json"), least=0.15), "nasa.png")


if __name__ == "__main__":
    {"guide": guide, "real-data": real_data}[sys.argv[1]]()
