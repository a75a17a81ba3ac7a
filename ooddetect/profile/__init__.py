"""The characterized training set: fitting it, storing it, and scoring against it."""
