"""The job's model: built for its data, given its first weights, and exported."""
