"""/opt/ml, FIFOs and deadlines."""
