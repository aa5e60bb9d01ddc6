"""Labels for the listed frames, from one table or several.

`tables` reads the rows, `columns` says what each column is for, and `placing` gives each frame its
rows. `reading` takes a table through those three, and `labelling` holds what the command calls.
"""
