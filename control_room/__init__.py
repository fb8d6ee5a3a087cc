"""The application: store, jobs, figures, screens and command line."""
