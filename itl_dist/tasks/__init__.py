"""The task families. Nothing outside this package asks which family it has."""

from itl_dist.tasks.base import Task
from itl_dist.tasks.cost import CostTask
from itl_dist.tasks.expectile import ExpectileTask
from itl_dist.tasks.level_set import LevelSetTask
from itl_dist.tasks.quantile import QuantileTask
from itl_dist.tasks.svr import SVRTask

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (QuantileTask, ExpectileTask, CostTask, LevelSetTask, SVRTask)
}
