"""Paths of earlier releases, which keep working. `captioner._released` has the table's format."""

from captioner._released import Table

TABLE: Table = {
    "demo.errors": "demo.server.errors",
    "demo.guard": "demo.server.guard",
    "demo.memory": "demo.server.memory",
    "demo.uploads": "demo.server.uploads",
    "demo.zero_gpu": "demo.server.zero_gpu",
}
