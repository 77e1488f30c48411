"""What an operator can ask of a station, at its keyboard or from the office."""
