"""What a search delivers on fresh patients, beside the release, plain TPE and no choice at all."""
