"""The admin's pages. None of them shows patient data."""

from clinic.web.administration import audit_log, tokens, units, users

urlpatterns = [*users.urlpatterns, *units.urlpatterns, *tokens.urlpatterns, *audit_log.urlpatterns]
