"""Hand work to coding agents and keep hold of the line."""

__version__ = "0.1.0"
