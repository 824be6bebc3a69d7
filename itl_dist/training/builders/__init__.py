"""The parts of a kernel, each with the code that builds its features."""
