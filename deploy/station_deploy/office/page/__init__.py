"""The page of `station-deploy serve`: the network on one screen, a chart of any channels, and each station's page."""
