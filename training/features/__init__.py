"""From photo files to the features that training reads."""
