import os
from urllib.parse import unquote, urlsplit

FAULT = os.environ["FAULT"]
RATES_URL = os.environ["RATES_URL"]
database = urlsplit(os.environ["DATABASE_URL"])

SECRET_KEY = "only for a benchmark"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "shop.urls"
INSTALLED_APPS = ["shop"]
MIDDLEWARE = ["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends." + ("mysql" if database.scheme == "mysql" else "postgresql"),
        "HOST": database.hostname,
        "PORT": database.port,
        "USER": database.username,
        "PASSWORD": unquote(database.password or ""),
        "NAME": database.path.removeprefix("/"),
        "CONN_MAX_AGE": 0 if FAULT == "new_connections" else 600,
    }
}
