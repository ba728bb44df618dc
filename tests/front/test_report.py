"""The report is read as text, and its numbers are rebuilt from the saved sessions.csv alone."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import FancyArrowPatch

import clickstream_mhmm as cm
from clickstream_mhmm.models import refitting
from clickstream_mhmm.models.profiles.contrasts import percent
from clickstream_mhmm.notebook import Analysis, fit_to_show, sessions_to_fit
from clickstream_mhmm.notebook.site import charts
from clickstream_mhmm.weblog.loading import Loaded

AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0"


def text_of(page):
    page = re.sub(r"(?s)<style>.*?</style>|</?(span|strong|em|code|a|i)\b[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def clicks_table(habits, n=600):
    """Session i has habit i % 2, and every third has one click. Country 9 never sees area 4."""
    rng, rows = np.random.default_rng(0), []
    for i in range(n):
        country, weight = 9 if i % 5 == 0 else 29, rng.integers(1, 4) + 5 * (i % 3 == 0)
        time = pd.Timestamp("2024-03-01 10:00") + pd.Timedelta(days=i % 7)
        for page in rng.choice(habits[i % 2], rng.integers(4, 9) if i % 3 else 1):
            time += pd.Timedelta(seconds=int(rng.integers(5, 90)))
            rows.append((i, time, 3 if (country, page) == (9, 4) else page, country, weight))
    return pd.DataFrame(rows, columns=["session", "time", "page", "country", "weight"])


def analysed(table, goal=None, exits=False, **reading):
    data = cm.load_sessions(table, weight="weight", categorical="country", **reading)
    options = {"max_clusters": 2, "max_states": 1, "exits": exits, "progress": False}
    choice = cm.select_model(sessions_to_fit(data, exits=exits), **options)
    return Analysis(data, fit_to_show(choice), choice, goal)


TABLE = clicks_table([[1, 1, 2, 2, 3], [3, 3, 4, 2]])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    analysed(TABLE, goal="4").save(folder := tmp_path_factory.mktemp("report"))
    rows = pd.read_csv(
        folder / "sessions.csv", dtype={"sequence": str, "stays": str, "weight": int}
    )
    rows["pages"] = rows["sequence"].str.split(" > ")
    return folder, rows, (folder / "report.html").read_text("utf-8")


def share(rows, condition):
    return rows["weight"][condition].sum() / rows["weight"].sum()


def test_the_overview_can_be_rebuilt_from_the_file(saved):
    _, rows, page = saved
    text, n = text_of(page), rows["weight"].sum()
    assert len(rows) == 600 and rows["profile"].nunique() == 3 and "not be completed" not in text
    assert f"{n:,} sessions with {rows['weight'] @ rows['clicks']:,} clicks" in text
    assert "from 1 March 2024 to 7 March 2024" in text
    assert f"{share(rows, rows['clicks'] == 1):.0%} have one click" in text
    assert rows["cluster"].isna().equals(rows["clicks"] == 1)
    placed = rows.dropna(subset="cluster")
    assert (placed[["probability 0", "probability 1"]].to_numpy().argmax(1) == placed.cluster).all()
    others = rows[rows["country"] != 9]
    seen = share(others, others["sequence"].str.contains("4"))
    assert f"with country 9, none view area 4, against {seen:.0%} of the others" in text
    assert "come back in resamples: 2 of 2" in text and not re.search(r"-0\.0+\b", text)


def test_each_card_can_be_rebuilt_from_the_file(saved):
    _, rows, page = saved
    cards = {
        text_of(c.split("</h3>")[0]): text_of(c)
        for c in re.findall("(?s)<h3>.*?</article>", page[page.index("<article") :])
    }
    assert cards.keys() == set(rows["profile"])
    for name, own in rows.groupby("profile"):
        card, is_own = cards[name], rows["profile"] == name
        assert f"{own['weight'].sum():,} sessions, {share(rows, is_own):.0%} of all" in card
        daily = [share(day, is_own) for _, day in rows.groupby(rows["start"].str[:10])]
        assert f"by day: {min(daily):.0%} to {max(daily):.0%}" in card
        if name == "One-click visits":
            arrivals = rows[rows["pages"].str[0] == "2"]
            assert f"area 2 {share(arrivals, is_own):.0%}" in card
            continue
        clicks = own.assign(stay=own["stays"].str.split(" > ")).explode(["pages", "stay"])
        clicks = clicks.loc[:, ["pages", "stay", "weight"]].reset_index(drop=True)
        there = clicks[clicks["pages"] == "2"]
        timed = there[there["stay"] != "NA"]
        seconds = np.sort(timed["stay"].astype(int).repeat(timed["weight"]))
        figures = share(there, there["stay"] == "NA"), seconds[(len(seconds) - 1) // 2]
        assert f"area 2 {figures[0]:.0%} {figures[1]} s {share(clicks, there.index):.0%}" in card


def test_the_opening_picture_and_the_cards_have_the_areas_in_one_order(saved):
    _, rows, page = saved
    picture = text_of(page[page.index("<figure") : page.index("</figure")])
    clicks = rows.explode("pages").reset_index(drop=True)
    order = clicks.groupby("pages")["weight"].sum().sort_values(ascending=False).index
    assert " ".join(f"area {area}" for area in order) in picture
    for name, own in clicks.groupby("profile"):
        shares = [share(own, own["pages"] == area) for area in order]
        cells = " ".join(f"{100 * one:.0f}" for one in shares if one)
        assert re.search(f"{name} [\\d,]+ sessions, \\d+% {cells}", picture)
    for card in re.findall("(?s)<article.*?</table>", page):
        assert re.findall(r"</i>area (\d)", card) == list(order)


def test_the_visitors_are_counted_and_described_also_in_one_population():
    table = clicks_table([[1, 2, 3]] * 2).drop(columns="weight")
    table["user"] = np.where(table["session"] < 200, table["session"] // 4, table["session"])
    data = cm.load_sessions(table, categorical="country")
    text = text_of(Analysis(data, cm.fit_mmm(sessions_to_fit(data), 1)).report)
    assert "clicks by 450 visitors" in text and "country: 29 (80%) and 9 (20%)" in text
    assert (
        "Of the 450 visitors, 11% came more than once, and the most frequent of them 4 times"
        in text
    )


def test_a_page_that_nobody_leaves_gets_no_moves():
    rng = np.random.default_rng(0)
    sessions = cm.Sequences.from_lists([[*rng.choice(list("abc"), 4), "thanks"] for _ in range(99)])
    fit = cm.fit_mmm(sessions, 1)
    page = Analysis(Loaded(sessions, "a simulation", [], [], None), fit).report
    assert text_of(page).count("no click follows") == 1 and "thanks no click follows" in text_of(
        page
    )
    assert fit.model.known_moves(0).isna().sum(axis=1).tolist() == [0, 0, 0, 4]
    graph = cm.plots.state_graphs(fit.model, least=0.01).axes[0]
    assert len(graph.findobj(FancyArrowPatch)) == 9  # from three pages, each to three others
    assert "thanks\nno move known" in [text.get_text() for text in graph.texts]
    assert len(cm.plots.transition_matrices(fit.model).axes[0].texts) == 12


def test_names_say_what_is_sought_and_what_is_avoided(saved):
    _, rows, page = saved
    names = (
        rows[rows["clicks"] > 1].groupby(rows["session"] % 2)["profile"].agg(lambda n: n.mode()[0])
    )
    assert names[0] == "Views area 1, avoids area 4"
    second = rows[rows["profile"] == names[1]]
    assert 0.5 < share(second, second["sequence"].str.contains("4")) < 0.75
    assert names[1] == "More often views area 4, avoids area 1"
    own = rows[rows["profile"] == names[0]]
    assert (
        f"Of these sessions, {share(own, own['sequence'].str.contains('1')):.0%} view area 1"
        in text_of(page)
    )


def test_the_goal_can_be_rebuilt_from_the_file(saved):
    _, rows, page = saved
    text = text_of(page)
    for name, own in [("All sessions", rows), *rows.groupby("profile")]:
        reached = own["sequence"].str.contains("4")
        assert f"{name} {own['weight'][reached].sum():,} of {own['weight'].sum():,}" in text
    reached = rows["sequence"].str.contains("4")
    there, lost = rows[reached], rows[~reached]
    by_3 = share(there, there["sequence"].str.match("(3 > )+4"))
    landed = share(there, there["sequence"].str.startswith("4"))
    assert f"by landing there ({landed:.0%}); area 3 → area 4 ({by_3:.0%})" in text
    assert f"The others leave from area 2 ({share(lost, lost['pages'].str[-1] == '2'):.0%})" in text


def test_the_gain_is_near_that_of_the_true_model():
    truth = cm.MHMM([[1.0]] * 2, [[[1.0]]] * 2, [[[0.7, 0.2, 0.1]], [[0.2, 0.2, 0.6]]])
    sessions = truth.sample([12] * 4000, 0)
    data = Loaded(sessions, "a simulation", [], [], None)
    text = text_of(Analysis(data, cm.fit_mhmm(sessions, (1, 1))).report)
    chain = cm.fit_mmm(sessions, 1, back=True)
    gain = np.expm1((truth.score(sessions) - chain.log_likelihood) / 48000)
    lower, upper = map(
        float, re.search(r"chain, the change .*? interval (\S+)% to (\S+)%", text).groups()
    )
    assert 0 < lower < 100 * gain < upper < lower + 3


def test_one_population_is_called_so():
    text = text_of(analysed(clicks_table([[1, 2, 3]] * 2).assign(weight=1)).report)
    assert "The visitors do not fall into groups" in text and "that come back" not in text
    assert "No split that was compared both comes back" in text


def test_coded_pages_can_be_named_in_the_rules_file(saved, tmp_path):
    folder, rows, _ = saved
    rules = (folder / "areas_used.toml").read_text("utf-8").replace('"4" =', '"Sale" =')
    (tmp_path / "named.toml").write_text(rules, "utf-8")
    named = cm.load_sessions(TABLE, areas=tmp_path / "named.toml")
    assert named.table["sequence"].tolist() == rows["sequence"].str.replace("4", "Sale").tolist()


@pytest.mark.parametrize(
    ("labels", "has_rules"), [(["a*", "a[1]", "ab", "?"], True), (["a", "A", "b", "c"], False)]
)
def test_a_rules_file_is_written_only_if_it_keeps_the_labels_apart(labels, has_rules):
    table = TABLE.assign(page=np.array(labels)[TABLE["page"] - 1])
    area_map = analysed(table).area_map
    assert (area_map is not None) == has_rules
    assert (
        cm.load_sessions(table, areas=area_map).sessions.to_lists()[1]
        == table["page"][table["session"] == 1].tolist()
    )


def test_a_model_of_leaving_sees_the_one_click_visits():
    analysis = analysed(TABLE, exits=True)
    sessions, model = analysis.data.sessions, analysis.model
    mean_length = np.average(sessions.lengths, weights=sessions.weights)
    assert model.cluster_weights @ model.expected_clicks() == pytest.approx(mean_length, rel=0.05)
    assert "short visits were fitted and checked too" in text_of(analysis.report)
    assert "not be completed" not in analysis.report


def test_a_failed_section_costs_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(charts, "next_clicks", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="could not be completed"):
        analysed(TABLE).save(tmp_path)
    text = text_of((tmp_path / "report.html").read_text("utf-8"))
    assert text.count("could not be completed: division by zero") == 1 and "were used" in text
    assert cm.load_model(tmp_path / "model.json").n_clusters == 2


def test_a_fit_by_hand_to_hundreds_of_labels_is_pooled():
    data = cm.load_sessions(clicks_table([np.arange(150), np.arange(150, 300)]))
    page = Analysis(data, cm.fit_mhmm(sessions_to_fit(data), (1, 1))).report
    text = text_of(page)
    assert "picked by hand" in text and "not be completed" not in text
    assert max(row.count("<td") for row in page.split("<tr>")) <= 14
    assert "288 others" in text and "Of 300 areas" in text


def test_an_outsize_agent_and_visitor_can_be_dropped_as_the_report_says(tmp_path):
    lines = []
    for visitor in range(100):
        agent = AGENT.format(99 if visitor < 30 else 100 + visitor)
        for click in range(50 if visitor == 70 else 3):
            time = f"01/Mar/2024:10:{click:02}:{click * click * 7 % 50:02} +0000"
            request = f'"GET /{"ab"[click % 2]}/{click} HTTP/1.1" 200 5 "-" "{agent}"'
            lines.append(f"203.0.113.{visitor} - - [{time}] {request}\n")
    (log := tmp_path / "access.log").write_text("".join(lines))
    data = cm.load_sessions(log)
    text = text_of(Analysis(data, cm.fit_mmm(data.sessions, 1)).report)
    assert f"made {50 / 347:.0%} of all clicks" in text and f"made {90 / 347:.0%} of all" in text
    assert "203.0.113" not in text
    number, condition = re.search(r"number (\d+),.*--drop '(agent=.*?)'", text).groups()
    known = cm.load_sessions(log, identifiers=True).table.set_index("visitor")["client"]
    rest = cm.load_sessions(log, drop=[condition, f"client={known[int(number)]}"])
    assert len(rest.sessions) == 69 and not rest.outsize


def test_a_size_that_was_asked_for_says_at_once_that_it_is_not_firm(saved):
    data = cm.load_sessions(clicks_table([[1, 2, 3]] * 2))
    choice = cm.select_model(sessions_to_fit(data), n_clusters=4, family="chain", progress=False)
    text = text_of(Analysis(data, fit_to_show(choice), choice).report)
    lead = text.partition("Source:")[0]
    assert "As you asked" in lead and "this split is not firm" in lead
    assert not re.search(r"[a-z]\.[A-Z]", text)
    counts = re.findall(r"that come back in resamples: (\d) of 4", text)
    assert counts == [str(choice.assess().is_firm.sum())] * 2 and counts[0] != "4"
    assert "not firm" not in text_of(saved[2])


def test_the_report_shows_the_numbers_that_decided_and_fits_nothing(monkeypatch):
    analysis = analysed(TABLE)
    table = analysis.choice.finalists
    monkeypatch.setattr(refitting, "refit", lambda *_, **__: 1 / 0)
    text = text_of(analysis.report)
    shown = table[table["n_states"] == analysis.model.n_states].iloc[0]
    alike = table[table["n_clusters"] == 1].iloc[0]
    change = float(re.search(r"changes by (\S+)%", text)[1])
    assert change == pytest.approx(100 * np.expm1(shown.held_out - alike.held_out), abs=0.005)
    # One hidden model can imitate both profiles, so it is their size that speaks for them.
    assert f"only {shown.df} parameters, against that model's {alike.df}" in text
    assert f"yes {percent(shown.overlap)}" in text and "not be completed" not in text


def test_one_population_with_stages_is_shown_as_segments(tmp_path):
    """Every session passes through the same stages, which two chains describe better than one."""
    stages = np.eye(3) * 0.91 + 0.03
    truth = cm.MHMM([[1 / 3] * 3], [stages], [np.eye(3, 4) * 0.6 + 0.1])
    rows = truth.sample([12] * 1500, 0).to_lists()
    table = pd.DataFrame({"sequence": [" > ".join(map(str, row)) for row in rows]})
    data = cm.load_sessions(table)
    choice = cm.select_model(data.sessions, max_clusters=3, max_states=1, progress=False)
    assert choice.best.model.n_clusters == 1 and fit_to_show(choice) is choice.segments
    Analysis(data, choice.segments, choice).save(tmp_path)
    text = text_of((tmp_path / "report.html").read_text("utf-8"))
    n = choice.segments.model.n_clusters
    firm = f"Segments that come back in resamples: {n} of {n}."
    assert "The visitors are not of separate kinds" in text and f"shown as {n} segments" in text
    assert firm in text and "better than one population" not in text
    assert firm in text_of(cm.score(tmp_path, table)._repr_html_())
    alone = text_of(Analysis(data, choice.best, choice).report)
    assert "do not fall into groups" in alone and f"A split into {n} segments" in alone


@pytest.mark.parametrize(("most", "words"), [(2, "2 or more"), (4, "2")])
def test_a_plausible_range_is_left_open_where_no_more_were_tried(most, words):
    """Two chains whose difference is worth its parameters to AIC3, and not to BIC."""
    stay, leave = np.eye(4) * 0.2 + 0.2, (1 - np.eye(4)) * 0.12 + 0.16
    sessions = cm.MMM([[0.25] * 4] * 2, [stay, leave]).sample([10] * 600, 0)
    choice = cm.select_mmm(sessions, range(1, most + 1), progress=False)
    analysis = Analysis(Loaded(sessions, "a simulation", [], [], None), choice.best, choice)
    assert f"The data does not rule out {words} profiles." in text_of(analysis.report)


def returning(habit_of, n_visitors=60):
    """Ten sessions from each visitor, of the habit that ``habit_of(visitor, session)`` gives."""
    rng, rows = np.random.default_rng(0), []
    for visitor, session in np.ndindex(n_visitors, 10):
        pages = rng.choice([[1, 1, 2, 3], [3, 3, 4, 2]][habit_of(visitor, session)], 12)
        arm, coin = "AB"[visitor % 3 == 0], "HT"[visitor // 3 % 2]
        rows += [(f"ann{visitor}", 10 * visitor + session, page, arm, coin) for page in pages]
    table = pd.DataFrame(rows, columns=["user", "session", "page", "arm", "coin"])
    data = cm.load_sessions(table, categorical=["arm", "coin"])
    return table, Analysis(data, cm.fit_mmm(data.sessions, 2))


def test_types_of_visitor_and_known_groups_are_those_that_were_planted(tmp_path):
    table, analysis = returning(lambda visitor, session: int((visitor % 3 == 0) != (session == 0)))
    analysis.save(tmp_path)
    text = text_of(analysis.report)
    assert "and 2 types describe that" in text and re.search(
        "0: 67% Type 1: 33% .* 90 10 .* 10 90", text
    )
    visitors = pd.read_csv(tmp_path / "visitors.csv", index_col="visitor")
    arms = pd.read_csv(tmp_path / "sessions.csv").groupby("visitor")["arm"].first()
    assert visitors["type"].equals((arms == "B").astype(int)) and set(visitors["sessions"]) == {10}
    assert "ann" not in (tmp_path / "visitors.csv").read_text()

    assert "By arm, sessions start or move differently" in text
    assert "By coin, sessions do not clearly differ" in text
    moves = table.assign(to=table.groupby("session")["page"].shift(-1)).dropna()
    rows = re.findall(
        r"arm B: of their next clicks from area (.), those to area (.) (\d+)% (\d+)%", text
    )
    assert rows
    for source, target, *shown in rows:
        own = moves[moves["page"] == int(source)]
        shares = (own["to"] == int(target)).groupby(own["arm"]).mean()
        assert shown == [f"{100 * one:.0f}" for one in shares]


def test_no_types_are_made_of_like_visitors_or_of_too_few(tmp_path):
    _, analysis = returning(lambda visitor, session: session % 2)
    assert "No types of visitor were found" in text_of(analysis.report)
    analysis.save(tmp_path)
    _, few = returning(lambda visitor, session: visitor % 2, n_visitors=20)
    (tmp_path / "settings.json").unlink()
    few.save(tmp_path)
    assert "Types of visitor" not in few.report and not (tmp_path / "visitors.csv").exists()


def test_a_fit_that_was_taken_from_a_choice_by_hand_does_not_get_its_verdict():
    data = cm.load_sessions(clicks_table([[1, 2, 3]] * 2))
    choice = cm.select_model(sessions_to_fit(data), max_clusters=2, max_states=1, progress=False)
    text = text_of(Analysis(data, choice.fits["chain", 2], choice).report)
    assert "picked by hand. Left to itself, the search finds no separate kinds" in text
    assert "Held-out prediction chooses" not in text and "not be completed" not in text


@pytest.mark.parametrize(
    ("gain", "words"),
    [((0.0009, 0.0001), "predict only 0.09% better"), ((0.0009, 0.001), "not predict clearly")],
)
def test_the_headline_agrees_with_its_interval_and_an_overlap_with_its_verdict(gain, words):
    analysis = analysed(TABLE)
    found = analysis.assessment._replace(gain=refitting.Gain(*gain), overlap=np.array([0.599, 0.6]))
    vars(analysis)["assessment"] = found
    text = text_of(analysis.report)
    assert words in text and "no 59%" in text and "yes 60%" in text
