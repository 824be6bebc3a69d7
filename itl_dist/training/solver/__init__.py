"""Minimising the objective for fixed features and a fixed penalty."""
