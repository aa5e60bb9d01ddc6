"""`Manifest` and `Records`: data that is read where it lies, local or in S3."""
