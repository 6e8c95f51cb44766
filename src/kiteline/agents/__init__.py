"""The agents that Kiteline can run, and how each is made to ask."""
