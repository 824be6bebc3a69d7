"""What the commands and flows do, free of Prefect and of the terminal."""
