"""Minimising the objective for fixed bases and settings."""
