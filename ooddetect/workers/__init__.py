"""Run a task over batches, in supervised processes or in the caller's own."""

from ooddetect.workers.pool import InlinePool, WorkerPool, all_cores

__all__ = ["InlinePool", "WorkerPool", "all_cores"]
