"""What a turn changed in its workspace: finding it, keeping it, applying it and undoing it."""
