"""Small tools that know nothing of the model: errors, records, progress, paths and threads."""
