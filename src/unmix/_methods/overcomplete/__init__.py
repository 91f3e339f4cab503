"""More sources than channels.

Their directions come from ``peaks`` where sources are often alone, from fourth cumulants (``foobi``), or from
the ``likelihood`` of heavy-tailed sources. ``routes`` chooses. Their values come from ``recovery``.
"""
