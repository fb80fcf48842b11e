"""Services that every layer uses: timeouts, caches, resource limits and threads."""
