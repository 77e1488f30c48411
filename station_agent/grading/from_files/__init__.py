"""Between files and the grading logic: a table's columns and rows in, a sheet of grades out."""
