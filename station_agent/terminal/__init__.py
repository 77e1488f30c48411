"""What the three command lines share: the program frame, error reporting, tables and common options."""
