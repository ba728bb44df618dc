"""The application for a site's own data: the report, scoring, and the workbench."""
