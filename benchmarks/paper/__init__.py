"""The paper's tables and figures, and each task family against its peers."""
