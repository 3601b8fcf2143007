"""The Decoder section: reconstructions, denoising, interpolation between codes, and each unit's effect."""

from collections.abc import Sequence

import numpy as np

from ...data.schema import ImageSchema
from ...metrics.labels import top_indices
from ...metrics.predictions import root_mean_squared_error
from ...models.formatting import percent, plural, sigfig
from .. import checks
from ..context import ReportContext
from ..page import images
from ..page.blocks import Cell, Content, PageBlock, Strip, Strips, Table, doubt, trust
from .tables import named_row, row_table

_SHOWN_IMAGES, _SHOWN_ROWS = 10, 3
_MAX_CHECK_IMAGES, _MAX_CHECK_ROWS = 64, 2000
_MAX_ERROR_RATIO = 0.95  # to the baseline imputation's error
_PIXEL_NOISE = 0.2  # of the range
_INTERPOLATED_ROWS = 6
_MAX_IMAGE_UNITS, _MAX_TABLE_UNITS = 40, 10
_BASE_IMAGES = 8
_MIN_UNIT_EFFECT = 0.1  # standard deviations
_UNIT_HEADER = ("Unit", "Changes most", "Second", "Third")
_IMPUTATION_EVIDENCE = {
    "number_error": "It misses a number by {:.2f} standard deviations, and the mean by {:.2f}.",
    "wrong_categories": "It gets {:.0%} of categories wrong, and the commonest value {:.0%}.",
}


def decoder_section(context: ReportContext) -> Content:
    """Show whatever the model can decode, and check its denoising."""
    if (schema := context.schema).kind == "ratings":
        return
    if context.serves("reconstruct"):
        rows = context.rows[:_SHOWN_IMAGES]
        outputs = context.engine.infer("reconstruct", ["outputs"], rows)["outputs"]
        caption = f"Random {context.noun}s, and what the model makes of their codes."
        yield _side_by_side(context, {"Input": rows, "Output": outputs}, "Input beside output", caption)
    if context.serves("denoise"):
        yield from _denoise_images(context, schema) if schema.kind == "image" else _fill_rows(context)
    if context.serves("decode") and np.ptp(context.codes, axis=0).any():
        yield _interpolation(context)
        if not context.has_grid:
            yield _latent_traversals(context)


def _side_by_side(
    context: ReportContext, sets: dict[str, np.ndarray], title: str, caption: str, hidden: Sequence = ()
) -> PageBlock:
    """The same rows in several states. In a table, `hidden` cells are marked in all but the first."""
    if (schema := context.schema).kind == "image":
        strips = [Strip(name, images.thumbnails(schema, rows[:_SHOWN_IMAGES])) for name, rows in sets.items()]
        return Strips(strips, title=title, caption=caption)
    groups = []
    for at in range(min(_SHOWN_ROWS, len(context.rows))):
        marks = np.flatnonzero(hidden[at]).tolist() if hidden else []
        first, *others = (named_row(name, rows[at], marks) for name, rows in sets.items())
        groups.append([first._replace(marks=()), *others])
    return row_table(context, [""], groups, title, caption)


def _denoise_images(context: ReportContext, schema: ImageSchema) -> Content:
    low, high = schema.pixel_range
    clean = context.rows_for_check(_MAX_CHECK_IMAGES)
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32) * _PIXEL_NOISE * (high - low)
    noisy = (clean + noise).clip(low, high)
    sets = {"Noisy": noisy, "Denoised": checks.denoise(context.engine, noisy)}
    caption = f"The noise is Gaussian, with a deviation of {percent(_PIXEL_NOISE)} of the pixel range."
    yield _side_by_side(context, sets, "Noisy beside denoised", caption)

    before, after = (root_mean_squared_error(clean, rows) for rows in sets.values())
    evidence = f"A pixel is off by {sigfig(after)} after it and {sigfig(before)} before (root mean square)."
    if after < before:
        yield trust("Denoising brings noisy images nearer to the clean ones.", evidence)
    else:
        yield doubt("Denoising loses more detail than it removes noise.", evidence)


def _fill_rows(context: ReportContext) -> Content:
    rows, random = context.rows[:_SHOWN_ROWS], np.random.default_rng(0)
    masked = checks.with_gaps(checks.calendar_of(context.manifest, context.rows), rows, random)
    sets = {"Real": rows, "With gaps": masked, "Filled": checks.fill(context.engine, masked)}
    hidden = list((np.isnan(masked) & ~np.isnan(rows))[:, : context.schema.width])
    yield _side_by_side(context, sets, "Gaps beside fills", "The marked cells were hidden.", hidden)

    if reason := context.unseen.unfit_for_filling:
        advice = "Give `latentry report` a file of fresh rows, or train it again."
        yield doubt("How well it fills gaps cannot be scored on these rows.", f"{reason} {advice}")
        return
    rows = context.rows_for_check(_MAX_CHECK_ROWS, unseen=True)
    errors, baseline = checks.filling_errors(context.engine, rows, random)
    if not errors:
        return
    evidence = " ".join(_IMPUTATION_EVIDENCE[name].format(errors[name], baseline[name]) for name in errors)
    if np.mean([(errors[name] + 1e-6) / (baseline[name] + 1e-6) for name in errors]) < _MAX_ERROR_RATIO:
        yield trust("It fills gaps better than a plain guess does.", evidence)
    else:
        yield doubt("It fills gaps no better than a plain guess does.", evidence)


def _interpolation(context: ReportContext) -> PageBlock:
    """Decoded steps from a row's code to a distant one: the 90th percentile, to avoid outliers."""
    codes, schema = context.codes[: context.point_count], context.schema
    shares = np.linspace(0, 1, _SHOWN_IMAGES if schema.kind == "image" else _INTERPOLATED_ROWS)[:, None]

    def steps(start: int) -> np.ndarray:
        end = np.square(codes - codes[start]).sum(1).argsort()[int(0.9 * len(codes))]
        return checks.generate(context.engine, codes[start] + shares * (codes[end] - codes[start]))

    title = "A walk between two codes"
    caption = f"Even steps from one {context.noun}'s code to another's, decoded."
    if schema.kind == "image":
        strips = [Strip(f"Walk {start + 1}", images.thumbnails(schema, steps(start))) for start in range(2)]
        return Strips(strips, title=title, caption=caption)
    lines = [named_row(percent(share), row) for share, row in zip(shares[:, 0], steps(0), strict=True)]
    return row_table(context, ["Along"], [lines], title, caption)


def _latent_traversals(context: ReportContext) -> PageBlock:
    """Each unit's filter or atom: the change in the output as it goes from its least to its greatest."""
    codes, schema, spreads = context.codes, context.schema, context.codes.std(0)
    limit = _MAX_IMAGE_UNITS if schema.kind == "image" else _MAX_TABLE_UNITS
    units = np.sort(top_indices(spreads, limit)[: np.count_nonzero(spreads)])

    def decode_ends(base: np.ndarray) -> list[np.ndarray]:
        ends = np.tile(base, (2, len(units), 1))
        ends[:, range(len(units)), units] = codes[:, units].min(0), codes[:, units].max(0)
        return [checks.generate(context.engine, end) for end in ends]

    title = "What each unit of the code stands for"
    caption = "The change as one unit goes from its least to its greatest, while the others stay."
    if len(units) < context.code_size:
        caption += f" These vary most of the {plural(context.code_size, 'unit')}."
    if schema.kind == "image":
        caption += " Grey is no change." if schema.channels == 3 else " Red is brighter and blue is darker."
        # Summed over several images, since a pixel that is fully black in one cannot show a change.
        change = np.sum([high - low for low, high in map(decode_ends, codes[:_BASE_IMAGES])], 0)
        strip = Strip("Filters", images.difference_maps(schema, change), list(map(str, units)))
        return Strips([strip], title=title, caption=caption)
    ends = zip(units, *decode_ends(np.median(codes, 0)), strict=True)
    rows = [[Cell(str(unit), style="faint"), *_largest_changes(context, *pair)] for unit, *pair in ends]
    return Table(_UNIT_HEADER, rows, title=title, caption=caption)


def _largest_changes(context: ReportContext, low: np.ndarray, high: np.ndarray) -> list[Cell]:
    """The columns that differ most between two rows, padded to fill a line of the table."""
    scaler, text, count = context.scaler, context.cell_text, len(_UNIT_HEADER) - 1
    effects = np.where(scaler.is_number, np.abs(high - low) / scaler.spread, 2.0 * (high != low))
    cells = [
        Cell(context.columns[at].name, f"{text(at, low.item(at))} → {text(at, high.item(at))}", "prose")
        for at in top_indices(effects, count)
        if effects[at] > _MIN_UNIT_EFFECT
    ] or [Cell("nothing by itself", style="faint")]
    return cells + [Cell("")] * (count - len(cells))
