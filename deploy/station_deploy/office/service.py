"""`station-deploy serve`."""

from station_deploy.office.duties import DUTIES

__all__ = ["DUTIES"]
