"""A table's structure: the rules that its rows obey, how they are found, and how the graphs apply them."""
