"""What the ops of all dialects share: properties, places, control flow and verification."""
