"""The devices and hosts that train, and how batches reach them."""
