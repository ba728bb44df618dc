"""The case study's results beside the printed ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import clickstream_mhmm as cm
from clickstream_mhmm.thesis import printed
from clickstream_mhmm.thesis.site import load_site


@pytest.fixture(scope="module")
def site():
    return load_site(scale=0.05)


def test_every_printed_rule_has_our_value_beside_it_however_rare(site):
    visits = [set(session) for session in site.modelled.to_lists()]
    for area, n_printed in ("Attraction", 11), ("Accommodation", 9):
        found = cm.association_rules(site.modelled, 0.15, 0.3, consequent=area)
        table = printed.rules_beside_printed(site.modelled, found, area)
        assert len(found) < table["printed lift"].count() == n_printed
        for rule in table.itertuples():
            pages = {area, *rule.antecedent.split(", ")}
            assert rule.support == pytest.approx(np.mean([pages <= visit for visit in visits]))


def test_chains_are_paired_by_content_and_not_by_size(site):
    areas = list(site.modelled.symbols)

    def row(given):
        rest = (1 - sum(given.values())) / (len(areas) - len(given))
        return [given.get(area, rest) for area in areas]

    chains = printed.printed_results()["chain"][::-1]
    model = cm.MMM(
        [row(chain["initial"]) for chain in chains],
        [[row(chain["transition"].get(area, {})) for area in areas] for chain in chains],
        cluster_weights=[0.46, 0.24, 0.23, 0.07],
        symbols=areas,
    )
    table = printed.chains_beside_printed(model, site.modelled)
    assert table.index.droplevel(-1).unique().tolist() == [(1, 3), (2, 2), (3, 1), (4, 0)]
    assert np.allclose(table.difference.drop("share of sessions", level=-1), 0)


def test_a_printed_chain_without_a_partner_is_still_shown(site):
    two = cm.fit_mmm(site.modelled, 2, n_init=1).model
    table = printed.chains_beside_printed(two, site.modelled).xs("share of sessions", level=-1)
    assert table.printed.tolist() == [0.23, 0.46, 0.24, 0.07]
    assert sorted(map(str, table.index.get_level_values("our cluster"))) == [
        "0",
        "1",
        "none",
        "none",
    ]
    assert table.here.count() == 2 and table.here.sum() == pytest.approx(1)


def test_only_a_cluster_that_is_a_profile_gets_its_number_and_name(site):
    truth = site.truth.model
    order = [2, 0, 1]
    parts = ([part[k] for k in order] for part in (truth.initial, truth.transition, truth.emission))
    model = cm.MHMM(*parts, cluster_weights=truth.cluster_weights[order], symbols=truth.symbols)
    named = printed.with_thesis_names(model, site.modelled, site.truth)
    assert list(map(named.cluster_name, range(3))) == [
        "Thesis 2: information seeker",
        "Thesis 3: potential tourist",
        "Thesis 1: casual explorer",
    ]
    shuffled = pd.Series(np.arange(len(site.modelled)) % 3, site.truth.cluster.index)
    unrelated = replace(site.truth, cluster=shuffled)
    named = printed.with_thesis_names(model, site.modelled, unrelated)
    assert not any("Thesis" in named.cluster_name(k) for k in range(3))
