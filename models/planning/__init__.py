"""What a training run will do: what it inherits, how it reads its data, and which columns result.

`plan_training` serves the CLI, Python, job admission, the job and the console's form. Only `Plan.read` loads
the readers, and nothing here needs torch.
"""

from .plan import Plan, check_plan_unchanged, find_base, inherited_index, plan_training

__all__ = ["Plan", "check_plan_unchanged", "find_base", "inherited_index", "plan_training"]
