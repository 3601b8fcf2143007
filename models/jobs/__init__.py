"""Retraining jobs as the store holds them. These records are the truth; a queue only wakes a worker."""

from .job import LEASE, MAX_DEATHS, Job, teacher_job
from .ledger import Ledger, name_taken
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
    "name_taken",
    "teacher_job",
]
