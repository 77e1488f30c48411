"""The office tool that pushes models to stations and watches the fleet."""
