"""Rules for mistakes in agents. They read the recorded calls first, and source last."""
