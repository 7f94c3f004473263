"""Composing, checking and building settings."""
