"""The task families, one to a module. Nothing outside this package asks which family it has."""

from itl_dist._util.records import RECORDS, import_modules
from itl_dist.model.tasks.base import Task

import_modules(__name__)

TASKS: dict[str, type[Task]] = {
    task.name: task for task in RECORDS.values() if issubclass(task, Task) and not task.is_form
}
