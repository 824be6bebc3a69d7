"""Delimited text as people save it: from bytes to lines, a dialect, typed columns and a source."""
