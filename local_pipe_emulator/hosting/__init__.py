"""A model behind `docker run IMAGE serve`: its server, and the requests of a batch transform."""
