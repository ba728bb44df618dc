"""From requests to people's page views, with a reason for every line that is left out."""
