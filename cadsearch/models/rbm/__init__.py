"""Restricted Boltzmann machines, in torch."""
