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


def test_nor_is_one_that_changes_a_row_in_a_hundred_of_its_longer_runs(stocked):
    """As the graphs of kmeans and som do, where threads split a run."""
    engine, random = stocked.load("readings").engine, np.random.default_rng(0)
    engine.warm("generate")
    session = engine.sessions["generate"]

    def seldom_another_last_bit(outputs, feeds):
        (rows,) = session(outputs, feeds)
        slips = (random.random((len(rows), 1)) < 0.01) & (17 <= len(rows) < engine.chunk_rows)
        return [np.where(slips, np.nextafter(rows, np.inf), rows)]

    engine.sessions["generate"] = seldom_another_last_bit
    assert not any(is_steady(engine) for _ in range(20))
