"""The `Video` field. Only `field`, `clock` and `sampling` load without PyAV."""
