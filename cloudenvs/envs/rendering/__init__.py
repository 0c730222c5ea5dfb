"""What the environments' renderers share."""
