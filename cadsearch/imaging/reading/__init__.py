"""Reading image files into pixels, as a viewer would show them."""
