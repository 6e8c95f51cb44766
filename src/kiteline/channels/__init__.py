"""What a channel is: the interface that the hub and its adapters share, and their common tools."""
