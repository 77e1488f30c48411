"""The functions that `import station_agent` offers. They need pandas, and run the commands' own code."""
