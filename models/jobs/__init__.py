"""Retraining jobs as the store holds them. These records are the truth; a queue only wakes a worker."""

from .job import LEASE, MAX_DEATHS, Job
from .ledger import Ledger
from .records import Attempt, JobPage, JobRequest, JobStatus, Progress, Result

__all__ = [
    "LEASE",
    "MAX_DEATHS",
    "Attempt",
    "Job",
    "JobPage",
    "JobRequest",
    "JobStatus",
    "Ledger",
    "Progress",
    "Result",
]
