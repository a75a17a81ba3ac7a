"""How redundant a set of structures is, and which of them to choose."""
