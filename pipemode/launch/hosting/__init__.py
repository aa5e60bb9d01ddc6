"""A trained model at work away from this process: in Docker, on an endpoint, or in a batch job."""
