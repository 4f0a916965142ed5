"""Inert copies of live values: how they are captured, stored, shown, compared and rebuilt."""
