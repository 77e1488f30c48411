"""Files into a staging file. Only `report` is light enough for the resident process."""
