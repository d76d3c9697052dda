"""Chat models. Whatever the provider, requests are checked in `request` and replies normalised in `reply`."""
