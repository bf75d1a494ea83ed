"""Page bodies: Markdown becomes blocks, which are written around whatever people have added."""
