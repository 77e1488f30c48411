"""The software that runs on a water station. `readings`, `grade` and `forecast` give its data to pandas."""

__version__ = "0.2.0"

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from station_agent.errors import InputError, Remark
    from station_agent.frames.functions import forecast, grade, readings

__all__ = ["InputError", "Remark", "forecast", "grade", "readings"]


def __getattr__(name: str) -> object:
    """Load each on first use, so that the daemon never pays for them."""
    if name not in __all__:
        raise AttributeError(f"module 'station_agent' has no attribute '{name}'")
    from importlib import import_module

    return getattr(
        import_module("station_agent.errors" if name[0].isupper() else "station_agent.frames.functions"), name
    )


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
