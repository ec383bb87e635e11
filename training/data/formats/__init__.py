"""One reader for each layout of captions. `recognise` picks among them."""
