"""From mammograms to candidate regions."""
