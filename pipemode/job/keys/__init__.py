"""The keys of a job file, a section in each module."""
