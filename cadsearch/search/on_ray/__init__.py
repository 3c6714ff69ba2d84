"""The executor that runs trials on Ray Tune. The only importer of Ray."""
