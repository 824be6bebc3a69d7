"""The task families. Nothing outside this package asks which family it has."""

# Importing a task here registers it.
# ruff: noqa: F401
from itl_dist._util.records import RECORDS
from itl_dist.model.tasks.base import Task
from itl_dist.model.tasks.cost import CostTask
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.model.tasks.level_set import LevelSetTask
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.model.tasks.svr import SVRTask

TASKS: dict[str, type[Task]] = {
    task.name: task for task in RECORDS.values() if issubclass(task, Task)
}
