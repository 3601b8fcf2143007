"""What a Python caller may pass as rows."""


def is_frame(inputs: object) -> bool:
    """Whether this is an Arrow table or a data frame, judged without importing any of them."""
    return hasattr(inputs, "__arrow_c_stream__")
