"""What each pane shows, as rows of text. Nothing here needs a terminal."""
