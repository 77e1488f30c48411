"""station-deploy weather"""

from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import note
from station_agent.terminal.weather_options import Latitude, Longitude, WeatherKey, WeatherUrl
from station_deploy.cli.options import Dispatch, signs


@signs
def weather(
    latitude: Latitude,
    longitude: Longitude,
    service_url: WeatherUrl = None,
    api_key_file: WeatherKey = None,
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Fetch a place's weather forecast from Open-Meteo, and send it to the stations there.

    Run it a few times a day. Open-Meteo's free service forbids commercial use.

    \b
    Example:
      station-deploy weather --latitude 36.66 --longitude 117.01 --broker mqtts://hub --all --key keys/deploy.key
    """
    import msgspec
    from msgspec import structs

    from station_agent.remote.protocol import Weather
    from station_agent.times import DAY_MS, Duration
    from station_agent.weather.open_meteo import CREDIT, Service
    from station_deploy.cli.session import tell_each

    bulletin = Service(latitude=latitude, longitude=longitude, url=service_url, key_file=api_key_file).forecast()
    note(CREDIT)
    # An older forecast is of no use to a station that comes back, and they would pile up at the broker.
    dispatch = structs.replace(dispatch, expires=Duration(min(dispatch.expires.ms, DAY_MS)))
    tell_each(broker, dispatch, Weather(), msgspec.json.encode(bulletin))
