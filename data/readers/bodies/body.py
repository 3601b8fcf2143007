from ..body import infer_text_layout, read_short_body

lay_out_text = infer_text_layout
__all__ = ["read_short_body"]
