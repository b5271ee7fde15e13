"""The machines' feed, over HTTP."""

from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response

from clinic.api.serializers.feed import FeedReadingSerializer, FeedReceiptSerializer, read_batch
from clinic.api.serializers.records import ReadingRecordSerializer
from clinic.api.views.records import RecordViewSet, record_endpoint
from clinic.intake import feed
from clinic.refusal import Refusal


@record_endpoint
class ReadingViewSet(RecordViewSet):
    serializer_class = ReadingRecordSerializer
    device_actions = ("create",)

    @extend_schema(
        request=FeedReadingSerializer(many=True), responses={200: FeedReceiptSerializer}, filters=False
    )
    def create(self, request: Request) -> Response:
        """Send a list of readings, or one. The answer is 400 if every row was rejected."""
        sent = request.data if isinstance(request.data, list) else [request.data]
        if len(sent) > feed.MAX_READINGS:
            raise Refusal(f"Send at most {feed.MAX_READINGS:,} readings at a time.")

        readings, unreadable = read_batch(sent, self.actor)
        receipt = feed.receive(readings, unreadable, self.actor)

        all_rejected = sent and receipt.rejected == len(sent)
        code = status.HTTP_400_BAD_REQUEST if all_rejected else status.HTTP_200_OK
        return Response(FeedReceiptSerializer(receipt).data, status=code)
