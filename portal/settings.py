"""The one settings file. docs/admins.md lists the environment variables."""

import os
import secrets
from typing import Any
from urllib.parse import urlsplit

from federation.addresses import checked_address
from federation.assets import STATIC_FOLDER, TEMPLATES_FOLDER
from federation.data.tasks import TaskKind
from federation.home import home, write_whole
from federation.methods import ArchitectureName, StrategyName
from portal.environment import cluster, oidc_provider, whole_number
from portal.monitoring.environment import metrics_token, trusted_proxies
from portal.stores.options import bucket_options

PORTAL_HOME = home("portal")

#: None on one machine, which has SQLite and threads in place of PostgreSQL, Redis and Celery.
CLUSTER: Any = cluster()

_secret_file = PORTAL_HOME / "secret-key"
if not (CLUSTER or _secret_file.exists()):
    write_whole(_secret_file, secrets.token_urlsafe(64).encode())
SECRET_KEY = CLUSTER.secret_key if CLUSTER else _secret_file.read_text()
DEBUG = False

#: The address that people and nodes use. Empty when the portal serves this machine only.
PUBLIC_URL = checked_address(url) if (url := os.environ.get("CONFERRA_URL")) else ""
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *filter(None, [urlsplit(PUBLIC_URL).hostname])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https:")
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc or None
# Plain HTTP only ever comes from this machine, where a node or a script may use it with no cookie.
SECURE_REDIRECT_EXEMPT = [r"^node/", r"^api/"]
SECURE_HSTS_SECONDS = 365 * 24 * 3600
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CSRF_COOKIE_HTTPONLY = True
#: The longest that a login lasts, however active.
SESSION_COOKIE_AGE = 12 * 3600
IDLE_MINUTES = whole_number("CONFERRA_IDLE_MINUTES", default=30, least=1, most=720)
OIDC = oidc_provider()
OTP_TOTP_ISSUER = "Conferra"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_otp.plugins.otp_totp",
    "rest_framework",
    "drf_spectacular",
    "portal.accounts",
    "portal.audit",
    "portal.hospitals",
    "portal.registry",
    "portal.runs",
    "portal.cases",
    "portal.offline",
    "portal.console",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "portal.web.headers.protective_headers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "portal.accounts.sessions.renew_on_activity",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.web.full_disk.InViews",
]
ROOT_URLCONF = "portal.urls"

STATIC_URL = "/static/"
STATICFILES_DIRS = [STATIC_FOLDER]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATES_FOLDER],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "portal.registry.context.synthetic_models",
            ],
            "builtins": ["portal.web.filters", "django.templatetags.static"],
        },
    }
]

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": PORTAL_HOME / "portal.sqlite3",
        # Each of the server's threads keeps its connection.
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;",
        },
        "TEST": {"NAME": PORTAL_HOME / "test.sqlite3"},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CHANNEL_LAYERS = {"default": {"BACKEND": "portal.web.layer.Layer"}}
if CLUSTER:
    from portal.cluster import configuration

    DATABASES["default"] = configuration.database(CLUSTER)
    CHANNEL_LAYERS["cluster"] = configuration.channel_layer(CLUSTER)
# Uploads in flight hold patients' names, so they stay out of the shared temporary folder.
FILE_UPLOAD_TEMP_DIR = str(home("portal", "incoming"))
#: Holds the shared files in place of the home.
BUCKET = bucket_options()

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
TIME_ZONE = os.environ.get("CONFERRA_TIME_ZONE", "UTC")
USE_I18N = False

CASE_RETENTION_DAYS = whole_number("CONFERRA_RETENTION_DAYS", default=90, least=1, most=36500)

REQUESTS_PER_MINUTE = {
    "stranger": 300,
    "account": whole_number("CONFERRA_REQUESTS_PER_MINUTE", default=3000, least=300, most=10**6),
    # A batch sends a request a file, and a reading room fetches one a slice. This is two of the largest.
    "slices": 10_000,
    "node": 6000,
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.accounts.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["portal.accounts.access.IsAdmin"],
    "DEFAULT_PARSER_CLASSES": [
        "portal.web.parsers.StrictJSONParser",
        "rest_framework.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "portal.web.errors.explain_error",
    "PAGE_SIZE": 50,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Conferra",
    "DESCRIPTION": "Research software, not a medical device.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {
        "ArchitectureEnum": list(map(str, ArchitectureName)),
        "KindEnum": "portal.cases.models.Kind",
        "StrategyEnum": list(map(str, StrategyName)),
        "TaskKindEnum": list(map(str, TaskKind)),
    },
}

TRUSTED_PROXIES = trusted_proxies(default="127.0.0.1,::1" if PUBLIC_URL.startswith("https:") else "")
METRICS_TOKEN = metrics_token()

_logs_json = bool(whole_number("CONFERRA_LOG_JSON", default=0, least=0, most=1))
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "discreet": {
            "()": "portal.web.logs.DiscreetFormatter",
            "as_json": _logs_json,
            "with_values": bool(whole_number("CONFERRA_LOG_VALUES", default=0, least=0, most=1)),
        },
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        "timm": {"level": "ERROR"},
        # These repeat, at every try, that a server is away. The portal says so once.
        "celery.worker.consumer": {"level": "CRITICAL"},
        "psycopg.pool": {"level": "ERROR"},
        "portal.monitoring.requests": {"level": "INFO" if _logs_json else "WARNING"},
    },
}
