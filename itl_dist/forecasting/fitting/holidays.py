"""The calendars that the setting ``holidays`` asks for.

A model stores them, so that its answers do not change with the package's version.
"""

import datetime
from collections import Counter

import holidays
import numpy as np

from itl_dist._util.errors import InputError
from itl_dist.data.spelling import match_names
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.holidays import COUNTRY_DAYS, Holidays

_YEARS_AHEAD = 30
_MOST_NAMES = 48
"""Rarer holidays share one name."""
_EPOCH = datetime.date(1970, 1, 1).toordinal()


def countries_of(setting: str, columns: TableColumns) -> tuple[str | None, list[str]]:
    """The column that the setting names, if any, and the countries, if all are known."""
    if columns.clock.unit == "number":
        raise InputError(f"holidays needs dates, but {columns.clock.column!r} holds numbers")
    named = {column.name: column for column in (*columns.series, *columns.known.columns)}
    column = match_names(list(named), [setting]).get(setting)
    if column is not None and named[column].categories is None:
        raise InputError(f"holidays: column {column!r} must hold codes of countries, such as DE")
    written = [setting] if column is None else named[column].known.values.to_pylist()
    codes = sorted({code.strip().upper() for code in written} - {""})
    for code in codes:
        try:
            _calendar(code, range(0))
        except NotImplementedError:
            where = "no series or known column, and " if column is None else f"in {column!r}, but "
            raise InputError(
                f"holidays: {code!r} is {where}no country of the holidays package, such as 'DE', "
                "or 'DE-BY' for a region"
            ) from None
    return column, codes


def holidays_for(setting: str, columns: TableColumns, first: int, last: int) -> Holidays:
    """The holidays from before the period ``first`` to long after ``last``."""
    column, codes = countries_of(setting, columns)
    start, stop = columns.clock.dates(np.array([first, last])).year
    found = {}
    for k, code in enumerate(codes):
        calendar = _calendar(code, range(start - 2, stop + _YEARS_AHEAD))
        for date in calendar:
            found[k * COUNTRY_DAYS + date.toordinal() - _EPOCH] = calendar.get_list(date)[0]
    if not found:
        raise InputError(f"holidays: there are none for {setting!r} from {start} on")
    names = [name for name, _ in Counter(found.values()).most_common(_MOST_NAMES)]
    numbers, places = {name: k for k, name in enumerate(names)}, sorted(found)
    rare = ["other"] * (len(set(found.values())) > len(names))
    each = [numbers.get(found[place], len(names)) for place in places]
    return Holidays(column, tuple(codes), (*names, *rare), np.array(places), np.array(each))


def _calendar(code: str, years: range) -> holidays.HolidayBase:
    country, _, region = code.partition("-")
    if country not in holidays.list_supported_countries():
        raise NotImplementedError(code)
    return holidays.country_holidays(country, region or None, years, language="en_US")
