"""Files and request bodies, as people really save them, turned into encoded rows.

There are three entry points: `file.read_chunks` streams a file to a model, `body.read_body` reads a request,
and `training_set.load_dataset` reads for training. Each opens the bytes with `data/files`, finds the rows
with `tables`, `images` or `ratings`, and encodes them with `data/schema`.
"""
