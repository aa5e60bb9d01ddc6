"""What says which data there is: manifests, packs' indexes, and folders of files."""
