"""What all passes use to build and edit IR."""
