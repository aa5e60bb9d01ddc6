"""A boto3 session that answers in process, so that the SageMaker SDKs run jobs here."""
