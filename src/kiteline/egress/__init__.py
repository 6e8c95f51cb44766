"""The way out of a sandbox: secrets and the model gateway."""
