"""Weather from Open-Meteo: fetching it, keeping each forecast as it was issued, and giving it to a model."""
