"""What an agent can see, change and reach."""
