import numpy as np

from latentry.service.steadiness import is_steady


def test_a_graph_whose_last_bit_depends_on_the_size_of_the_run_is_not_steady(stocked):
    engine = stocked.load("readings").engine

    def the_same_for_any_size(_, feeds):
        return [feeds["noise"].copy()]

    def another_kernel_for_one_row(_, feeds):
        return [np.nextafter(feeds["noise"], 9) if len(feeds["noise"]) == 1 else feeds["noise"]]

    engine.sessions["generate"] = the_same_for_any_size
    assert is_steady(engine)
    engine.sessions["generate"] = another_kernel_for_one_row
    assert not is_steady(engine)
