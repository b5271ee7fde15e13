"""Who gets in, and what stands between a request and its view."""

from clinic import home
from clinic.settings.base import env

SECRET_KEY = env.str("EUVOLEM_SECRET_KEY", "") or home.secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost", *env.list("EUVOLEM_HOSTS", default=[])]

INSTALLED_APPS = [
    "clinic",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "clinic.web.guard.Guard",
]

AUTH_USER_MODEL = "clinic.User"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
# The default would put messages, which name patients, in a cookie.
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
