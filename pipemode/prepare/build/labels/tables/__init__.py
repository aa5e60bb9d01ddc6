"""Reading a table's rows, however it was saved."""
