"""From what a user passes as a policy to something that runs episodes."""
