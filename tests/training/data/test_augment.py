"""Random views, shifts and binarisation of images, and swapped cells of tables."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.data.augment import random_binarisation, random_shift, random_view, swap_cells
from latentry.training.data.examples import Examples
from latentry.training.features import kind_of


def read(data):
    """The fitted kind of `data`, and its features."""
    torch.manual_seed(0)
    dataset = load_dataset(data, Recipe())
    examples = Examples.of(kind_of(dataset.schema), dataset.values).with_fitted_kind()
    return examples.kind, examples.cells()


def pixels(kind, cells):
    """The images of `cells`, from 0 to 1."""
    return (cells.features + kind.mean).view(-1, *kind.shape)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 12), st.integers(2, 12), st.sampled_from([1, 3]), st.sampled_from(["none", "all"]))
def test_views_of_any_shape_stay_in_range_and_leave_their_rows_alone(height, width, channels, flips):
    images = np.random.default_rng(0).integers(256, size=(8, height, width, channels), dtype=np.uint8)
    kind, cells = read(images)
    before = cells.features.clone()
    seen = pixels(kind, random_view(kind, cells, 3, flips))
    assert seen.min() > -1e-5 and seen.max() < 1 + 1e-5
    torch.testing.assert_close(random_view(kind, cells, 0).features, before)
    assert torch.equal(cells.features, before)


@pytest.mark.parametrize(("flips", "poses"), [("none", 1), ("horizontal", 2), ("all", 8)])
def test_only_the_option_mirrors_or_transposes_an_image(flips, poses):
    images = np.zeros((400, 16, 16), np.uint8)
    images[:, 2:6, 5:7] = 255  # left of the middle, and farther above it
    kind, cells = read(images)
    seen, steps = pixels(kind, random_view(kind, cells, 0.2, flips))[..., 0], torch.arange(16) - 7.5
    down, across = ((seen - seen.amin((1, 2), keepdim=True)).sum(axis) @ steps for axis in (2, 1))
    assert len(torch.stack([down > 0, across > 0, down.abs() > across.abs()], 1).unique(dim=0)) == poses


def test_each_row_gets_a_view_of_its_own(digits):
    kind, cells = read(digits[:50])
    assert len(random_view(kind, cells.take(torch.zeros(50, dtype=torch.long))).features.unique(dim=0)) == 50


def test_an_images_missing_pixels_move_with_it(digits):
    kind, cells = read(np.where(np.arange(8) < 4, np.nan, digits[:50]).astype(np.float32))
    seen = random_view(kind, cells)
    assert 0.3 < seen.observed.mean() < 0.7 and not torch.equal(seen.observed, cells.observed)
    assert not seen.features[seen.observed == 0].any()


def test_a_table_swaps_whole_cells_and_a_missing_one_stays_missing():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(size=2000), "plan": random.choice(list("abcde"), 2000)})
    kind, cells = read(frame.mask(random.random((2000, 2)) < 0.2))
    seen = swap_cells(kind, cells, 0.5)
    for columns in (slice(0, 1), slice(1, None)):
        before, after = (torch.cat([part[:, columns] for part in rows], 1) for rows in (cells, seen))
        assert set(map(tuple, after.tolist())) <= set(map(tuple, before.tolist()))
    assert (seen.features[:, 0] != cells.features[:, 0]).float().mean() == pytest.approx(0.48, abs=0.04)


@pytest.fixture(scope="module")
def colours(fit):
    """The kind and the cells of 7x9 colour images with a few missing pixels."""
    random = np.random.default_rng(0)
    model = fit(random.integers(256, size=(60, 7, 9, 3), dtype=np.uint8), "pca", latent=2, clusters=2)
    rows = np.where(random.random(model.rows.shape) < 0.05, np.nan, model.rows)
    return model.method.kind, model.method.kind.cells(torch.tensor(rows))


def masked_pixels(kind, cells):
    """Features as images from 0 to 1, with NaN for a missing pixel."""
    return (
        (cells.features + kind.mean).masked_fill(cells.observed == 0, torch.nan).view(-1, *kind.shape).numpy()
    )


def test_a_shift_moves_whole_pixels_with_their_colours_and_mask(colours):
    kind, cells = colours
    torch.manual_seed(0)
    padded = np.pad(masked_pixels(kind, cells), ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    moved = masked_pixels(kind, random_shift(kind, cells, 1))
    matches = np.array(
        [
            np.isclose(padded[:, down : down + 7, across : across + 9], moved, atol=1e-6, equal_nan=True)
            for down, across in itertools.product(range(3), repeat=2)
        ]
    ).all((2, 3, 4))
    assert (matches.sum(0) == 1).all()
    assert matches.any(1).all()


def test_a_binarised_pixel_is_white_as_often_as_it_is_bright(colours):
    kind, cells = colours
    torch.manual_seed(0)
    first = cells.take(torch.zeros(2000, dtype=torch.long))
    drawn = masked_pixels(kind, random_binarisation(kind, first))
    assert np.nanmax(abs(drawn - drawn.round())) < 1e-6
    np.testing.assert_allclose(drawn.mean(0), masked_pixels(kind, first)[0], atol=0.05)
