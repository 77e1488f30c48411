"""django-ogc-sensorthings with its own backend, on SQLite: python -m support.sensorthings_server PORT DATABASE"""

import sys

import django
import waitress
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

if __name__ == "__main__":
    from uuid import UUID

    port, database = sys.argv[1:]
    package = "sensorthings.versions.v1_1"
    settings.configure(
        SECRET_KEY="for tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=f"{package}.urls",
        INSTALLED_APPS=[package, f"{package}.backends.django", f"{package}.extensions.dataarray"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
        TIME_ZONE="UTC",
        SENSORTHINGS_V1_1_SERVICE_URL=f"http://127.0.0.1:{port}",
        SENSORTHINGS_V1_1_BACKEND_ADAPTER=f"{package}.backends.django.adapter.DjangoBackendAdapter",
        SENSORTHINGS_V1_1_ID_TYPE=UUID,
        SENSORTHINGS_V1_1_ID_DELIMITER="'",
    )
    django.setup()
    call_command("migrate", verbosity=0)
    waitress.serve(get_wsgi_application(), host="127.0.0.1", port=port, threads=2)
