"""A Kohonen map's pictures, read back from their pixels."""

import numpy as np
import pandas as pd
import pytest

from latentry.reports.page.colours import AMOUNTS
from latentry.reports.sections.som import NodeGrid
from latentry.training import train
from support import samples
from support.reports import checked_report


def shades(picture, grid):
    """Read where the colour at each node's centre lies on the scale, from 0 to 1."""
    pixels = np.asarray(picture.convert("RGB"), float)
    painted = np.argwhere((pixels < 250).any(2))
    margin = np.array([0.5, 1 / np.sqrt(3) if grid.hexagonal else 0.5])
    shares = ((grid.positions + margin) / (grid.positions.max(0) + 2 * margin))[:, ::-1]
    down, across = (painted.min(0) + shares * np.ptp(painted, axis=0)).round().astype(int).T
    scale = 255 * AMOUNTS(np.arange(256))[:, :3]
    return np.square(pixels[down, across][:, None] - scale).sum(2).argmin(1) / 255


def component_maps(page, grid):
    """Read each column's `shades` from a report."""
    block = page.sections["map"].block("Component maps")
    return {
        name: shades(picture, grid) for name, picture in zip(block.texts("h4"), block.pictures(), strict=True)
    }


@pytest.mark.parametrize(("topology", "shape"), [("rectangular", (7, 4)), ("hexagonal", (4, 7))])
def test_a_component_map_has_each_nodes_value_in_its_place(store, topology, shape):
    train(samples.customers(), "m", store=store, method="som", topology=topology, grid=shape, label="region")
    page, grid = checked_report(store, "m"), NodeGrid(*shape, topology == "hexagonal")
    assert page.sections["map"].texts("h4")[:4] == ["Distance map", "Density map", "Clusters", "region"]
    maps = component_maps(page, grid)
    assert list(maps) == samples.CUSTOMER_COLUMNS

    nodes = pd.DataFrame(store.load("m").generate(codes=grid.nodes).outputs)
    np.testing.assert_allclose(
        maps["spend"], (nodes.spend - nodes.spend.min()) / np.ptp(nodes.spend), atol=0.02
    )
    # A column of two values shows the share of its second, of which the graph gives only the likelier.
    assert ((maps["active"] > 0.5) == (nodes.active == "yes"))[np.abs(maps["active"] - 0.5) > 0.02].all()
    assert ((maps["active"] > 0.1) & (maps["active"] < 0.9)).any()


def test_an_image_maps_prototypes_lie_in_its_grid(store):
    train(samples.digits()[:, :7], "m", store=store, method="som", grid="3x5")
    (mosaic,) = checked_report(store, "m").sections["map"].block("Prototypes").pictures()
    (prototype,) = store.load("m").generate(codes=[[2, 1]]).outputs
    assert mosaic.size == (5 * 9, 3 * 8)
    np.testing.assert_allclose(np.asarray(mosaic)[16:23, 9:17, 0], prototype, atol=0.51)


@pytest.mark.parametrize(("hexagonal", "middle", "corner"), [(False, 4, 2), (True, 6, 2)])
def test_a_nodes_distance_is_the_mean_to_those_that_share_a_side(hexagonal, middle, corner):
    grid = NodeGrid(5, 4, hexagonal)
    sides = np.bincount(grid.adjacent_pairs()[:, 0])
    assert (sides[9], sides[0]) == (middle, corner)
    found = grid.u_matrix(3.0 * (np.arange(20) == 9)[:, None])
    assert found[9] == 3 and np.count_nonzero(found) == middle + 1 and found[10] == 3 / middle


def test_the_house_votes_show_two_parties_and_the_questions_that_part_them(store, real_data):
    votes = real_data / "house-votes-84.csv"
    train(votes, "votes", store=store, method="som", label="party", grid="9x11")
    page, grid, table = checked_report(store, "votes", votes), NodeGrid(9, 11, False), pd.read_csv(votes)
    maps = component_maps(page, grid)
    winners = np.asarray(store.load("votes").cluster(votes).nodes) @ [11, 1]
    correlations = {
        name: abs(np.corrcoef(map[winners], table.party == "democrat")[0, 1]) for name, map in maps.items()
    }
    assert len(maps) == 16
    assert correlations["physician-fee-freeze"] > 0.75 and correlations["water-project-cost-sharing"] < 0.2
    assert "The clusters follow the label “party”" in page.found
    names = {text.text for text in page.sections["map"].pictures()[3].iter() if text.tag.endswith("text")}
    assert names == {"democrat", "republican"}
