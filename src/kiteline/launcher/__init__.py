"""Modules: their manifests, their processes, and the methods that they register."""
