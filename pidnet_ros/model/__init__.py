"""The network, its label sets and its files. Only the modules that need torch import it."""
