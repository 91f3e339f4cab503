"""Models whose sources cannot be recovered exactly: noise on every channel, or too few channels."""
