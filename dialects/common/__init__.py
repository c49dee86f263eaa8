"""What the ops of all dialects share: definitions, properties, locations, control flow and verification."""
