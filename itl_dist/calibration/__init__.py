"""Fits a model's output steps, by one route for cold fits, warm fits and fresh rows."""

from itl_dist._util.records import import_modules

import_modules(__name__)
