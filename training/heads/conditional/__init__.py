"""The conditional model of a table: each cell's distribution, given any subset of the row's other cells."""
