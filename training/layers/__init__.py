"""The parts that methods are built from: layers, solvers and their sizes."""
