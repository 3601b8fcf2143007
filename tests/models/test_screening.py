"""Drawing again the rows with given cells that are anomalies."""

import numpy as np

from latentry.models.screening import Screen

NOISE = np.random.default_rng(0).standard_normal((2000, 6), np.float32)


def screened(noise, score):
    """The noise that is chosen, where a row is its own noise."""
    return Screen(lambda feeds: feeds["noise"], score, NOISE[:32])({"noise": noise})["noise"]


def test_only_anomalies_are_drawn_again_and_their_other_noise_stays_normal():
    chosen, is_sound = screened(NOISE, lambda rows: 2.0 * (rows[:, 0] > 0)), NOISE[:, 0] <= 0
    assert (chosen[is_sound] == NOISE[is_sound]).all() and (chosen[:, 0] <= 0).mean() > 0.97
    assert np.abs(chosen[:, 1:].mean(0)).max() < 0.1 and np.abs(chosen[:, 1:].std(0) - 1).max() < 0.1


def test_a_rows_choice_does_not_depend_on_the_others():
    def score(rows):
        return 2.0 * (rows[:, 0] > -0.5)

    assert (screened(NOISE, score)[700:705] == screened(NOISE[700:705], score)).all()


def test_given_cells_that_raise_every_score_cause_no_redraw():
    assert (screened(NOISE, lambda rows: 5 + 0.1 * rows[:, 0]) == NOISE).all()
