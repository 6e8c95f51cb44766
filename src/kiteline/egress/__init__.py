"""The way out of a sandbox: secrets, the model gateway and the host proxy."""
