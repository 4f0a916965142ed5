"""The super-step loop and everything a program builds on."""
