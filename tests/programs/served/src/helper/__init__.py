"""An agent in the shape of the ReAct template: a package under src, with a context."""
