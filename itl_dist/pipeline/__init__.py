"""The stages behind the command line and the flows, free of Prefect."""
