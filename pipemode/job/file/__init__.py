"""Reading a job file, and changing its keys from outside."""
