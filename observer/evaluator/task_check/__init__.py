"""What a task's reference runs show that a cheater could use."""

from observer.evaluator.task_check.check import TaskCheck, check_tasks
from observer.evaluator.task_check.exposure import Effect, Exposure, Guard, Kind

__all__ = ["Effect", "Exposure", "Guard", "Kind", "TaskCheck", "check_tasks"]
