"""Small neural networks and their training."""
