"""Spreads an uneven shuffle over the reducers: what is known of its keys, and the partitioners that place them."""
