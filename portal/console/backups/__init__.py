"""A portal's state as one zip, and back."""
