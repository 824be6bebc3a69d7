"""The place of a date in its month."""

import numpy as np

from itl_dist._util.records import Array


def month_days(dates: Array) -> list[Array]:
    """For whole days since 1970, the days since the month's first and until its last."""
    known = ~np.isnan(dates)
    day = np.where(known, dates, 0).astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    spans = day - month, (month + 1) - day - 1
    return [np.where(known, span.astype(np.float64), np.nan) for span in spans]
