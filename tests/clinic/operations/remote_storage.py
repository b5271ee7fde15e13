from django.core.files.storage import FileSystemStorage, Storage


class RemoteStorage(Storage):
    """As in an object store, its files have no path."""

    def __init__(self, bucket):
        disk = FileSystemStorage(bucket)
        self._open, self._save, self.exists, self.delete = disk._open, disk._save, disk.exists, disk.delete
