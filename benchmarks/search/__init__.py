"""What a search delivers on fresh patients, beside plain TPE and no choice at all."""
