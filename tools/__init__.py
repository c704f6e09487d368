"""Programs for those who have a clone. The wheel does not carry them."""
