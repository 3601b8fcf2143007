import numpy as np

from latentry.models.jobs import Progress


def reported(points):
    reached = Progress()
    for progress, loss in points:
        reached = Progress(progress=progress, loss=loss).after(reached)
    return reached.curve


def test_the_curve_has_each_loss_once():
    assert reported([(0.05, None), (0.1, 3.0), (0.8, 2.0), (0.9, 2.0)]) == [(0.1, 3.0), (0.8, 2.0)]


def test_a_long_fit_keeps_a_short_even_curve_with_both_ends():
    curve = reported((at / 2000, 2000.0 - at) for at in range(2001))

    assert (len(curve), curve[0], curve[-1]) == (100, (0, 2000), (1, 0))
    assert np.diff([progress for progress, _ in curve]).max() < 0.02
