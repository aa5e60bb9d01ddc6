"""The job's Keras callbacks, and the files and results that they keep."""
