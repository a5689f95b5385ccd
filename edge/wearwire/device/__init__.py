"""What a real device imports."""
