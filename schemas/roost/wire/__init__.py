"""What travels between Roost's processes: messages, the subjects they go on, and the connection."""
