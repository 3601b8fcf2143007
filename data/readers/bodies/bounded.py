from ..budget import RequestBudget, too_many_rows

RequestBudget = RequestBudget
__all__ = ["too_many_rows"]
