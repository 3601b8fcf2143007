from ..body import infer_text_layout, read_short_body

infer_text_layout = infer_text_layout
__all__ = ["read_short_body"]
