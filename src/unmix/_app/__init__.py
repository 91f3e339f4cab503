"""The application: jobs from file to file, their results, the report and the command line."""
