"""The super-step loop, its tasks, and the drivers that run them."""
