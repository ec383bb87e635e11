"""`captioner-train device-check`: does training work on this machine's device? It downloads nothing."""
