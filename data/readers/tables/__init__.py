"""The general table reader, for files as people save them.

`opening` turns any format into a stream of `blocks`. Text goes through `delimited` or `json_lines`, and a
sheet through `workbook`. Lines of cells go through `header` and `non_data_lines`. For a model, `encode` turns
each block into rows. For training, `collect` joins the blocks, and `infer_table` and `infer_column` find the
schema. Both ask `locale_formats` how the file writes numbers and dates.
"""
