"""A sample's arrays that are not in registers. Operations on them as a whole are loops."""
