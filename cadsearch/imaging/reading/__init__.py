"""From files to pixels, as a viewer would show them."""
