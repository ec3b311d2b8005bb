"""The final entry: all that the organisers ask for, in one folder."""
