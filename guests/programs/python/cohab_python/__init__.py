"""Makes the CPython that componentize-py embeds behave as the `python3` command."""
