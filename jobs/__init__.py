"""Retraining jobs as the store holds them. These records are the truth; a queue only wakes a worker.

Taking jobs in and getting them run. Training itself always happens in a child process.
"""

from .index import JobIndex, name_taken
from .job import LEASE, MAX_DEATHS, Job, teacher_job
from .records import Attempt, JobPage, JobProgress, JobRequest, JobResult, JobStatus

__all__ = [
    "LEASE",
    "MAX_DEATHS",
    "Attempt",
    "Job",
    "JobIndex",
    "JobPage",
    "JobProgress",
    "JobRequest",
    "JobResult",
    "JobStatus",
    "name_taken",
    "teacher_job",
]
