"""The process beside each agent. It outlives the hub."""
