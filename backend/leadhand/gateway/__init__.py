"""HTTP: access checks, the API and the page."""
