"""Tables as people save them: lines become blocks of cells, and blocks become rows. Start at `opening.py`."""
