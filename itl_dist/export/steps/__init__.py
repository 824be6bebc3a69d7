"""The output steps. Each module mirrors its namesake in `itl_dist.model.steps`."""

from itl_dist._util.records import import_modules

import_modules(__name__)
