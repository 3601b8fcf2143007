"""What a decoder makes: rows rebuilt and mended, a walk between two codes, and what each unit stands for."""

import numpy as np

from ...data.schema import ImageSchema
from .. import trials
from ..page import pictures
from ..page.blocks import Block, Cell, Section, Strip, Strips, Table, doubt, trust
from ..page.wording import counted, figure, percent
from ..study import Study
from .rows import columns_of, line, row_table, spelled
from .som import grid_of

_ACROSS = 10  # images in a strip
_ROWS = 3
_TRIED_ROWS, _TRIED_IMAGES = 2000, 64
_BETTER = 0.95  # of a plain guess's error
_PIXEL_NOISE = 0.2  # of the range
_NUMBER_NOISE = 0.3  # standard deviations
_MOST_UNITS = 40
_BACKGROUNDS = 8
_TABLE_STEPS = 6
_LEAST_MOVE = 0.1  # standard deviations
_UNIT_HEADER = ("Unit", "Changes most", "Second", "Third")
_FILLING = {
    "number_error": "It misses a number by {:.2f} standard deviations, and the mean by {:.2f}.",
    "wrong_categories": "It gets {:.0%} of categories wrong, and the commonest value {:.0%}.",
}


def decoder(study: Study) -> Section | None:
    schema, section = study.schema, Section("Decoder")
    if study.serves("reconstruct") and schema.kind in ("table", "image"):
        rows = study.rows[:_ACROSS]
        outputs = study.engine.infer("reconstruct", ["outputs"], rows)["outputs"]
        caption = f"Random {study.noun}s, and what the model makes of their codes."
        section.blocks.append(
            _beside(study, {"Input": rows, "Output": outputs}, "Input beside output", caption)
        )
    if study.serves("denoise") and schema.kind == "image":
        _denoise_images(study, schema, section)
    elif study.serves("denoise") and schema.kind == "table":
        _denoise_rows(study, section)
    if study.serves("decode") and schema.kind in ("table", "image") and np.ptp(study.codes, axis=0).any():
        section.blocks.append(_walk(study))
        if not grid_of(study):
            section.blocks += _units(study)
    return section if section.blocks else None


def _beside(
    study: Study, sets: dict[str, np.ndarray], title: str, caption: str, marked: np.ndarray | None = None
) -> Block:
    """The same rows in several states. In a table, `marked` cells are marked in all but the first."""
    if (schema := study.schema).kind == "image":
        strips = [Strip(name, pictures.pictures(schema, rows[:_ACROSS])) for name, rows in sets.items()]
        return Strips(strips, title=title, caption=caption)
    groups = [
        [
            line(name, rows[at], marked[at] if state and marked is not None else None)
            for state, (name, rows) in enumerate(sets.items())
        ]
        for at in range(min(_ROWS, len(study.rows)))
    ]
    return row_table(study, [""], groups, title, caption)


def _denoise_images(study: Study, schema: ImageSchema, section: Section) -> None:
    low, high = schema.pixel_range
    clean = study.affordable(_TRIED_IMAGES)
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32) * _PIXEL_NOISE * (high - low)
    noisy = (clean + noise).clip(low, high)
    sets = {"Noisy": noisy, "Denoised": trials.filled(study.engine, noisy)}
    caption = f"The noise is Gaussian, with a deviation of {percent(_PIXEL_NOISE)} of the pixel range."
    section.blocks.append(_beside(study, sets, "Noisy beside denoised", caption))

    before, after = (np.sqrt(np.nanmean(np.square(images - clean))) for images in sets.values())
    evidence = f"A pixel is off by {figure(after)} after it and {figure(before)} before (root mean square)."
    if after < before:
        section.findings.append(trust("Denoising brings noisy images nearer to the clean ones.", evidence))
    else:
        section.findings.append(doubt("Denoising loses more detail than it removes noise.", evidence))


def _denoise_rows(study: Study, section: Section) -> None:
    space, rows, random = study.space, study.affordable(_TRIED_ROWS), np.random.default_rng(0)
    given = trials.holed(rows, random)
    noisy = given + random.normal(0, _NUMBER_NOISE, given.shape) * space.spread * space.is_number
    noisy = np.where([column.kind == "integer" for column in columns_of(study)], noisy.round(), noisy)
    noisy = noisy[:_ROWS].clip(np.fmin.reduce(rows), np.fmax.reduce(rows))
    sets = {"Real": rows, "Noisy": noisy, "Denoised": trials.filled(study.engine, noisy)}
    caption = (
        f"The marked cells were hidden{', and numbers shaken a little' if space.is_number.any() else ''}."
    )
    hidden = np.isnan(given) & ~np.isnan(rows)
    section.blocks.append(_beside(study, sets, "Noisy beside denoised", caption, hidden))

    own = trials.filling_errors(space, rows, given, trials.filled(study.engine, given))
    plain = trials.filling_errors(space, rows, given, trials.plain_guesses(space, study.rows))
    if not own:
        return
    evidence = " ".join(_FILLING[name].format(own[name], plain[name]) for name in own)
    if np.mean([(own[name] + 1e-6) / (plain[name] + 1e-6) for name in own]) < _BETTER:
        section.findings.append(trust("It fills gaps better than a plain guess does.", evidence))
    else:
        section.findings.append(doubt("It fills gaps no better than a plain guess does.", evidence))


def _walk(study: Study) -> Block:
    """From a row to one whose code is far from it, though not the very furthest."""
    codes, schema = study.codes[: study.points], study.schema
    shares = np.linspace(0, 1, _ACROSS if schema.kind == "image" else _TABLE_STEPS)[:, None]

    def steps(start: int) -> np.ndarray:
        end = np.square(codes - codes[start]).sum(1).argsort()[int(0.9 * len(codes))]
        return study.decoded(codes[start] + shares * (codes[end] - codes[start]))

    title, caption = (
        "A walk between two codes",
        f"Even steps from one {study.noun}'s code to another's, decoded.",
    )
    if schema.kind == "image":
        strips = [Strip(f"Walk {start + 1}", pictures.pictures(schema, steps(start))) for start in range(2)]
        return Strips(strips, title=title, caption=caption)
    lines = [line(percent(share), row) for share, row in zip(shares[:, 0], steps(0), strict=True)]
    return row_table(study, ["Along"], [lines], title, caption)


def _units(study: Study) -> list[Block]:
    """A unit's filter or atom: the change in the output as it goes from its least to its greatest."""
    codes, schema = study.codes, study.schema
    spreads = codes.std(0)
    most = _MOST_UNITS if schema.kind == "image" else _MOST_UNITS // 4
    units = np.sort(np.argsort(-spreads, kind="stable")[: min(most, np.count_nonzero(spreads))])

    def ends(others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = np.tile(others, (2, len(units), 1))
        both[:, range(len(units)), units] = codes[:, units].min(0), codes[:, units].max(0)
        return study.decoded(both[0]), study.decoded(both[1])

    title = "What each unit of the code stands for"
    caption = "The change as one unit goes from its least to its greatest, while the others stay."
    if len(units) < study.code_size:
        caption += f" These vary most of the {counted(study.code_size, 'unit')}."
    if schema.kind == "image":
        caption += " Grey is no change." if schema.channels == 3 else " Red is brighter and blue is darker."
        # Over several images, since a pixel that is quite black in one cannot show a change.
        change = np.sum([high - low for low, high in map(ends, codes[:_BACKGROUNDS])], 0)
        strip = Strip("Filters", pictures.changes(schema, change), [str(unit) for unit in units])
        return [Strips([strip], title=title, caption=caption)]

    moves = _moves(study, units, *ends(np.median(codes, 0)))
    return [Table(_UNIT_HEADER, moves, title=title, caption=caption)]


def _moves(study: Study, units: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[list[Cell]]:
    """For each unit, the columns that differ most between its two decoded rows."""
    sizes = np.where(study.space.is_number, np.abs(high - low) / study.space.spread, 2.0 * (high != low))
    rows, count = [], len(_UNIT_HEADER) - 1
    for unit, before, after, size in zip(units, low, high, sizes, strict=True):
        cells = [
            Cell(
                columns_of(study)[at].name,
                " → ".join(spelled(study, at, row[at]) for row in (before, after)),
                "prose",
            )
            for at in np.argsort(-size, kind="stable")[:count]
            if size[at] > _LEAST_MOVE
        ] or [Cell("nothing by itself", style="faint")]
        rows.append([Cell(str(unit), style="faint"), *cells, *[Cell("")] * (count - len(cells))])
    return rows
