"""One package per environment, and the parts that several share."""
