// Review on the overview.
