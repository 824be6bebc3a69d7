"""Typed YAML configs, whose errors name the key."""
