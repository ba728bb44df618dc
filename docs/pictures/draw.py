"""The pictures of real-data.md. Run it beside the folders eshop, msnbc and nasa of that page."""

import textwrap
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import clickstream_mhmm as cm

CREDITS = {
    "eshop": "Clickstream Data for Online Shopping, UCI Machine Learning Repository\n"
    "(Łapczyński and Białowąs, 2013); sessions of two clicks or more",
    "msnbc": "MSNBC.com Anonymous Web Data, UCI Machine Learning Repository\n"
    "(D. Heckerman; thanks to msnbc.com); long sequences, repeats collapsed",
    "nasa": "NASA-HTTP trace, Internet Traffic Archive; 1 August 1995",
}


def save(name: str, figure: Figure) -> None:
    source = f"Source: real data. {CREDITS[name]}"
    figure.text(0.01, -0.01, source, va="top", size=7, color="0.4")
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=130)


def by_profile(name: str) -> tuple[cm.Sequences, pd.Series]:
    """The sessions that were fitted, and the size of each profile, the largest first."""
    sessions = cm.read_events(f"{name}/sessions.csv", categorical="profile").with_length(2)
    profile = sessions.covariates["profile"].astype(str)
    sizes = profile.value_counts()
    ordered = pd.DataFrame({"profile": pd.Categorical(profile, sizes.index)})
    return sessions.with_covariates(ordered), sizes


sessions, sizes = by_profile("eshop")
figure = cm.plots.index_plot(sessions, by="profile", clicks=15)
for axes, (name, n) in zip(figure.axes, sizes.items(), strict=True):
    axes.set_title(f"{textwrap.fill(name, 22)}\n{n:,} sessions", loc="left", size=8, weight="bold")
save("eshop", figure)

sessions, sizes = by_profile("msnbc")
profile = sessions.covariates["profile"].to_numpy()
clicks = pd.DataFrame({name: sessions[profile == name].symbol_counts() for name in sizes.index})
clicks = clicks.loc[clicks.sum(axis=1).sort_values(ascending=False).index]
shares = (clicks / clicks.sum()).T
figure = cm.plots.transition_heatmap(shares, "", "Share of the profile's clicks")
labels = [textwrap.fill(f"{name} ({n / sizes.sum():.0%})", 32) for name, n in sizes.items()]
figure.axes[0].set_yticklabels(labels)
figure.axes[0].images[0].set_clim(0, 0.85)
save("msnbc", figure)

save("nasa", cm.plots.state_graphs(cm.load_model("nasa/model.json"), least=0.15))
