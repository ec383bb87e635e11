"""What training minimises. `objective` adds up the terms that a recipe asks for."""
