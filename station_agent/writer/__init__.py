"""What the one writer holds in memory, and the way of a reading from a sample to the commit."""
