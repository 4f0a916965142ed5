"""Reports of a branch, for a pull request or a ticket."""
