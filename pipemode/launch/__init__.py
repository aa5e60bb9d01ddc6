"""Requests, submission and the SDKs."""
