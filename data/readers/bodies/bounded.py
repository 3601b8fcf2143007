from ..budget import RequestBudget, too_many_rows

Budget = RequestBudget
__all__ = ["too_many_rows"]
