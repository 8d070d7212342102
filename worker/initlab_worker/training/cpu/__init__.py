"""Stand-ins for layers, which compute the same function faster on a CPU."""
