from .plan import inherited_settings

__all__ = ["inherited_settings"]
