"""The live board, its alerts, and the replay of a session."""

from django.urls import path

from clinic.web.board import alerts, live, replay

urlpatterns = [
    path("board/", live.board, name="board"),
    path("board/threshold/", alerts.threshold, name="alert-threshold"),
    path("patients/<int:patient>/alerts/<int:alert>/", alerts.acknowledge, name="alert"),
    path("patients/<int:patient>/sessions/<int:session>/replay/", replay.replay, name="session-replay"),
]
