"""One sample's solve. This is compiled."""
