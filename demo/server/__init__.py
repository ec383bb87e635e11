"""What keeps the app up for many visitors: request checks, uploads, memory and errors."""
